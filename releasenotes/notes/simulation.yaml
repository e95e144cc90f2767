---
features:
  - |
    ``accel-sched simulate --fleet FILE`` replays servers on GPU hosts, with stock Nova, a tuned Nova
    and the plugin, and draws the hosts over time. ``demo`` shows GPUs too.
  - |
    ``simulate --keep FILE`` adds a run with the keeper, and ``--slots N`` lets servers share a
    region. With ``--seconds-per-reprogram``, loads take that long.
