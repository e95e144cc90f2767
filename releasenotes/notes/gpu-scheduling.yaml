---
features:
  - |
    Every custom resource class on a provider below the compute node is an accelerator, which covers
    PCI in placement, MIG and all of Cyborg's devices. ``PackingWeigher`` keeps hosts, link groups
    and cards whole. The flavor keys ``others:together:link`` and ``others:together:card`` ask for
    devices that share one. ``[accel_sched] fold_groups`` makes requests for many devices fast.
upgrade:
  - |
    ``accel_sched.all_weighers`` includes ``PackingWeigher``, so accelerator servers fill hosts
    rather than spread. ``packing_weight_multiplier = 0`` leaves that to Nova, as before.
  - |
    List in ``ignored_resource_classes`` the custom classes of devices that plain servers need not
    keep away from, such as NICs and disks that PCI in placement reports.
fixes:
  - |
    The weighers rank the hosts between which a server group's soft policy is indifferent.
