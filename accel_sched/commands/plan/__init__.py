"""The moves that empty some hosts, or that make room for a flavor."""
