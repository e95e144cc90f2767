# Prometheus alert rules over the metrics of accel-sched exporter and accel-sched keep.
groups:
  - name: accel-sched
    rules:
      - alert: AccelSchedExporterDown
        expr: up{job="accel-sched"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The exporter at {{ $labels.instance }} does not answer.

      - alert: AccelSchedSourceDown
        expr: accel_sched_source_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The exporter cannot read the {{ $labels.source }}. Its log has the cause.

      - alert: AccelSchedAuditErrors
        expr: accel_sched_audit_findings{level="error"} > 0
        # Longer than the interval between audits, so that two of them agree.
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Placement and Cyborg disagree ({{ $labels.code }}). Run accel-sched audit.

      - alert: AccelSchedSuspectRegions
        expr: accel_sched_regions{state="suspect"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Regions without the function that they were given: {{ $value }}. Run accel-sched status."

      - alert: AccelSchedFlavorFull
        # A flavor that has not fitted for a week is not news.
        expr: accel_sched_flavor_fits == 0 and max_over_time(accel_sched_flavor_fits[7d]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No more servers of {{ $labels.flavor }} fit. Run accel-sched capacity for the cause.

      - alert: AccelSchedNoFreeDevices
        expr: accel_sched_devices_free == 0 and accel_sched_devices_capacity > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No {{ $labels.resource_class }} is free.

      - alert: AccelSchedDevicesStranded
        expr: accel_sched_devices_stranded / accel_sched_devices_capacity > 0.1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.resource_class }} is free, but fits no flavor."

      - alert: AccelSchedGuaranteeUnmet
        expr: accel_sched_pool_guarantee_shortfall > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The pool {{ $labels.pool }} is {{ $value }} short of its guarantees. Run accel-sched status --projects.

      - alert: AccelSchedNoWarmSlot
        expr: >-
          accel_sched_function_free_slots == 0
          and ignoring (state) accel_sched_function_copies{state="busy"} > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Every copy of {{ $labels.name }} is full, so its next server needs a load.

      # The heartbeat moves at each look, so keep the limit above the keeper's --interval.
      - alert: AccelSchedKeeperStopped
        expr: >-
          up{job="accel-sched-keeper"} == 0
          or time() - accel_sched_keeper_heartbeat_timestamp_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The keeper at {{ $labels.instance }} is down, or every look fails. No region is repaired.

      - alert: AccelSchedKeeperShortfall
        expr: max by (name) (accel_sched_keeper_shortfall) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Idle copies of {{ $labels.name }} that the keeper cannot load: {{ $value }}. See its log."
