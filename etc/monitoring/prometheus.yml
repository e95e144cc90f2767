# The lines to add to prometheus.yml, for an exporter and a keeper on the same host.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: accel-sched
    static_configs:
      - targets: ["127.0.0.1:9778"]
  # This is accel-sched keep --metrics-port 9779. Leave it out if you run no keeper.
  - job_name: accel-sched-keeper
    static_configs:
      - targets: ["127.0.0.1:9779"]
