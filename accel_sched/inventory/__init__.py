"""Describing hardware to placement; Margo documents in, Flux R out."""
