---
features:
  - |
    ``accel-sched check`` finds mistakes in flavors, device profiles and bitstream images, each
    with a stable code and its fix. ``accel-sched explain`` ranks hosts and regions for a flavor
    as the scheduler would, and says why. ``accel-sched status`` shows the fleet and the idle and
    busy copies of each function. They change nothing in the cloud.
  - |
    ``accel-sched simulate`` replays a workload with stock Nova and with the plugin, and reports
    the reprogrammings saved. ``accel-sched doctor`` checks that a scheduler's ``nova.conf`` loads
    the plugin and does not defeat it.
