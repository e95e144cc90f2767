"""Mistakes in flavors, and in their device profiles and images."""
