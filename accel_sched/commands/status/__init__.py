"""The fleet's accelerators, and what is free."""
