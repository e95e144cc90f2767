# For promtool test rules. Each alert has a series that fires it, and some that must not.
rule_files: [../../etc/monitoring/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="accel-sched", instance="dead"}', values: 0x90}
      - {series: 'up{job="accel-sched", instance="restarted"}', values: 1x85 0x4}
      - {series: 'up{job="node", instance="other"}', values: 0x90}
      - {series: 'accel_sched_source_up{source="fleet"}', values: 0x90}
      - {series: 'accel_sched_source_up{source="catalog"}', values: 1x90}
      - {series: 'accel_sched_audit_findings{code="wrong-mark", level="error"}', values: 2x90}
      - {series: 'accel_sched_audit_findings{code="lost-drain", level="error"}', values: 0x80 1x9}
      - {series: 'accel_sched_audit_findings{code="unmarked", level="warning"}', values: 5x90}
      - {series: 'accel_sched_regions{state="suspect"}', values: 3x90}
      - {series: 'accel_sched_regions{state="loading"}', values: 1x90}
      - {series: 'accel_sched_flavor_fits{flavor="large"}', values: 2x40 0x49}
      - {series: 'accel_sched_flavor_fits{flavor="briefly-full"}', values: 1x80 0x9}
      - {series: 'accel_sched_flavor_fits{flavor="retired"}', values: 0x90}
      - {series: 'accel_sched_devices_capacity{resource_class="FPGA"}', values: 8x90}
      - {series: 'accel_sched_devices_free{resource_class="FPGA"}', values: 0x90}
      - {series: 'accel_sched_devices_stranded{resource_class="FPGA"}', values: 0x90}
      - {series: 'accel_sched_devices_capacity{resource_class="PGPU"}', values: 8x90}
      - {series: 'accel_sched_devices_free{resource_class="PGPU"}', values: 3x90}
      - {series: 'accel_sched_devices_stranded{resource_class="PGPU"}', values: 2x90}
      - {series: 'accel_sched_devices_capacity{resource_class="CUSTOM_DRAINED"}', values: 0x90}
      - {series: 'accel_sched_devices_free{resource_class="CUSTOM_DRAINED"}', values: 0x90}
      - {series: 'accel_sched_devices_stranded{resource_class="CUSTOM_DRAINED"}', values: 0x90}
      - {series: 'accel_sched_pool_guarantee_shortfall{pool="h100"}', values: 3x90}
      - {series: 'accel_sched_pool_guarantee_shortfall{pool="rebooting"}', values: 0x80 4x9}
      - {series: 'accel_sched_pool_guarantee_shortfall{pool="t4"}', values: 0x90}
      - {series: 'accel_sched_function_free_slots{name="gzip"}', values: 0x90}
      - {series: 'accel_sched_function_copies{name="gzip", state="busy"}', values: 2x90}
      - {series: 'accel_sched_function_free_slots{name="aes"}', values: 1x90}
      - {series: 'accel_sched_function_copies{name="aes", state="busy"}', values: 2x90}
      - {series: 'accel_sched_function_free_slots{name="unused"}', values: 0x90}
      - {series: 'accel_sched_function_copies{name="unused", state="busy"}', values: 0x90}
      - {series: 'up{job="accel-sched-keeper", instance="dead"}', values: 0x90}
      - {series: 'up{job="accel-sched-keeper", instance="stuck"}', values: 1x90}
      - {series: 'up{job="accel-sched-keeper", instance="restarted"}', values: 1x87 0x2}
      - series: 'accel_sched_keeper_heartbeat_timestamp_seconds{job="accel-sched-keeper", instance="stuck"}'
        values: 0+60x60 3600x29
      - series: 'accel_sched_keeper_heartbeat_timestamp_seconds{job="accel-sched-keeper", instance="sound"}'
        values: 0+60x90
      - {series: 'accel_sched_keeper_shortfall{name="gzip", instance="one"}', values: 2x90}
      - {series: 'accel_sched_keeper_shortfall{name="gzip", instance="two"}', values: 2x90}
      - {series: 'accel_sched_keeper_shortfall{name="aes", instance="one"}', values: 0x80 1x9}
      - {series: 'accel_sched_keeper_shortfall{name="fft", instance="one"}', values: 0x90}
    alert_rule_test:
      - alertname: AccelSchedExporterDown
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, job: accel-sched, instance: dead}
            exp_annotations:
              summary: The exporter at dead does not answer.
      - alertname: AccelSchedSourceDown
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, source: fleet}
            exp_annotations:
              summary: The exporter cannot read the fleet. Its log has the cause.
      - alertname: AccelSchedAuditErrors
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: critical, code: wrong-mark, level: error}
            exp_annotations:
              summary: Placement and Cyborg disagree (wrong-mark). Run accel-sched audit.
      - alertname: AccelSchedSuspectRegions
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, state: suspect}
            exp_annotations:
              summary: "Regions without the function that they were given: 3. Run accel-sched status."
      - alertname: AccelSchedFlavorFull
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, flavor: large}
            exp_annotations:
              summary: No more servers of large fit. Run accel-sched capacity for the cause.
      - alertname: AccelSchedNoFreeDevices
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, resource_class: FPGA}
            exp_annotations:
              summary: No FPGA is free.
      - alertname: AccelSchedDevicesStranded
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: info, resource_class: PGPU}
            exp_annotations:
              summary: 25% of PGPU is free, but fits no flavor.
      - alertname: AccelSchedGuaranteeUnmet
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, pool: h100}
            exp_annotations:
              summary: The pool h100 is 3 short of its guarantees. Run accel-sched status --projects.
      - alertname: AccelSchedNoWarmSlot
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: info, name: gzip}
            exp_annotations:
              summary: Every copy of gzip is full, so its next server needs a load.
      - alertname: AccelSchedKeeperStopped
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, job: accel-sched-keeper, instance: dead}
            exp_annotations:
              summary: The keeper at dead is down, or every look fails. No region is repaired.
          - exp_labels: {severity: warning, job: accel-sched-keeper, instance: stuck}
            exp_annotations:
              summary: The keeper at stuck is down, or every look fails. No region is repaired.
      - alertname: AccelSchedKeeperShortfall
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, name: gzip}
            exp_annotations:
              summary: "Idle copies of gzip that the keeper cannot load: 2. See its log."
