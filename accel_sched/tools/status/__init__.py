"""The fleet's accelerators, and what they hold."""
