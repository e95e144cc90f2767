"""Replaying a workload, and saving the live cloud's fleet for a replay."""
