"""Decisions as they leave the scheduler: lines of the decision log, and statsd's metrics."""
