"""The fleet as Prometheus gauges."""
