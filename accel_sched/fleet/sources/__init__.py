"""Where hosts and devices are read from."""
