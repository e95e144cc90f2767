"""Placement, Cyborg, Glance and Nova's API: every URL, microversion, page and deadline."""
