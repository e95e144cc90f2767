---
features:
  - |
    The plugin schedules GPUs from PCI in placement, MIG and Cyborg. ``PackingWeigher`` keeps hosts,
    link groups and cards whole. The flavor keys ``others:together:link`` and
    ``others:together:card`` ask for devices that share one.
upgrade:
  - |
    ``accel_sched.all_weighers`` includes ``PackingWeigher``, so accelerator servers fill hosts
    rather than spread. ``packing_weight_multiplier = 0`` leaves that to Nova, as before.
  - |
    List in ``ignored_resource_classes`` the site's own classes of devices that plain servers need
    not keep away from, if ``accel-sched status --devices`` counts them as accelerators.
fixes:
  - |
    The weighers rank the hosts between which a server group's soft policy is indifferent.
