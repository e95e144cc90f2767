---
features:
  - |
    With ``[accel_sched] shadow = true`` Nova places every server as it would without the plugin,
    which only says what it would have chosen.
  - |
    ``[accel_sched] decision_log`` appends each decision to a file, as one line of JSON.
  - |
    ``accel-sched why`` says where a server went and why, with the runners-up and the refusals, or
    why it found no host.
  - |
    ``accel-sched report`` adds up decision logs as text, JSON or an HTML page with charts, and
    exports their servers as a trace for ``simulate``.
  - |
    ``[accel_sched] statsd_host`` sends the scheduler's counters and timings to statsd.
