"""Servers with whole GPUs: how many each scheduler has to refuse."""
