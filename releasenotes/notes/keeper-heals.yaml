---
features:
  - |
    The keeper repairs idle regions whose load failed, that read back as another function, or that
    lost their image in a power cycle. It passes over hosts that Nova shows as down, and ``load``
    refuses them.
  - |
    A keep file's pins now reach the scheduler, the conductor and ``load --function``, so a rollout
    or a rollback finishes while servers come and go. The keeper logs its progress.
  - |
    ``accel-sched keep --metrics-port 9779`` serves Prometheus metrics: loads, the shortfall of idle
    copies, regions left in a rollout, faulty regions and a heartbeat. ``etc/monitoring/`` has
    alerts for a stopped keeper and a lasting shortfall.
  - |
    ``accel-sched audit`` names the servers that run on a wrong function (``wrong-function``) or on
    none (``no-function``), and warns of regions on nova-compute's PCI providers (``pci-region``).
    ``--fix`` deletes the accelerator request that a failed unshelve leaves.
upgrade:
  - |
    A region with the trait ``CUSTOM_ACCEL_SCHED_FAILED_LOADS_<n>`` now takes no server. Before you
    upgrade the scheduler, run ``accel-sched audit`` and ``load`` each region that it reports as
    ``failed-load``, or start the new keeper, which repairs them.
  - |
    A load by ``keep`` or ``load`` now holds its region until Cyborg's agent has read the function
    from the card. That takes up to a minute by default, and the load fails after five. Raise
    ``idle`` and ``max_loading`` if boots now outrun the keeper, and copy the new
    ``etc/accel-sched-keeper.service``, whose ``TimeoutStopSec`` is longer. Upgrade all keepers
    together, since an old one ends any load as soon as it is bound.
  - |
    ``keep`` and ``load`` read Nova's list of hypervisors, and ``audit`` reads the servers on
    regions, so their user must reach Nova's API. The role ``admin`` is enough. Without the API they
    warn and go on.
  - |
    The keeper deletes every pin that its file lacks, so give all keepers the same pins. It refuses
    a file that names a function or pins an image whose ``accel:function_id`` Cyborg cannot publish.
  - |
    ``audit --fix`` no longer replaces the mark of a region that is in doubt, such as one whose
    marked load may still be running. The finding says what to do.
