"""The figures of docs/performance.rst. Each module runs with ``python -m``."""
