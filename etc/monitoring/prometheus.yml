# The lines to add to prometheus.yml, for an exporter on the same host.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: accel-sched
    static_configs:
      - targets: ["127.0.0.1:9778"]
