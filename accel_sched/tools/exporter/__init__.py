"""The fleet's gauges, for Prometheus."""
