"""The parts that run inside Nova."""
