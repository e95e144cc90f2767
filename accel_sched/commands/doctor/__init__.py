"""Whether the plugin would work in a given scheduler."""
