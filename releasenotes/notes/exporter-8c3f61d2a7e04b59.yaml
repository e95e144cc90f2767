---
features:
  - |
    ``accel-sched exporter`` serves the fleet's regions, copies, free and stranded devices and
    audit findings to Prometheus. ``etc/monitoring/`` has alert rules and a Grafana dashboard.
