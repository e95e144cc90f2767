"""The commands that put accelerators into placement, and take them out of service."""
