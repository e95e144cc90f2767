---
features:
  - |
    The ``weight_classes`` line is the whole set-up. With it the scheduler refuses unsafe devices,
    folds identical request groups, and chooses from the whole fleet, past
    ``[scheduler] max_placement_results`` and placement's ``max_allocation_candidates``. That cap must
    still be above the number of hosts.
  - |
    Nova loads and filters only the hosts that can win, so an accelerator server is scheduled faster
    on a large fleet.
  - |
    NICs and disks are told from accelerators with no configuration. A server gets the ones beside
    its accelerators, and its vGPUs come from different cards where they can.
    ``accelerator_resource_classes`` and ``ignored_resource_classes`` take patterns, such as
    ``CUSTOM_PCI_8086_*``.
  - |
    Shadow mode sees the whole fleet too. It asks placement its own read-only questions, and runs
    Nova's filters on its own leading hosts.
upgrade:
  - |
    **If you ran without** ``AcceleratorFilter``, boots that used to land on an unsafe region are now
    refused, and so are accelerator requests with a malformed key. Find them beforehand:

    #. Run ``accel-sched check --all``, and correct each error. A running server keeps the keys that
       it was booted with, so its evacuation can be refused too.
    #. Start the new release with ``[accel_sched] shadow = true``, and look in the log for ``Flavor``
       warnings and ``Shadow mode`` lines. Nova alone places servers meanwhile, so run
       ``accel-sched unmark``, or the marks go stale.
    #. Write ``preferred`` where a server may do without what a key asks for. Give the trait
       ``CUSTOM_PROGRAMMABLE`` to the regions that your own tools program.
    #. Remove ``shadow``, restart the scheduler, and run ``accel-sched audit --fix`` to mark the idle
       regions again.
  - |
    ``[accel_sched] fold_groups`` and ``warm_first`` do nothing, and can be removed. A file that has
    them still loads, and ``doctor`` warns of them.
  - |
    Beside the weighers, ``AcceleratorFilter`` changes nothing. You can remove it from
    ``enabled_filters``, and ``accel_sched.all_filters`` from ``available_filters``. It remains for a
    site that wants the refusals and no ranking.
  - |
    PCI devices of unknown vendors, NICs and disks are no longer accelerators, so they are not packed
    and plain servers do not keep off their hosts. To keep a class an accelerator, list it in
    ``accelerator_resource_classes``. ``accel-sched status --devices`` shows which classes are.
  - |
    The log line ``AcceleratorFilter refused devices:`` now begins ``accel-sched refused devices:``,
    and the warning ``Placement's reply stopped at`` is gone. Nova may log ``Filtering removed all
    hosts`` for one batch of hosts while the boot goes on to succeed. Update any alerts on these.
  - |
    In a cloud with accelerators, a server group's soft policy now beats Nova's RAM and CPU weighers,
    for plain servers too. Setting Nova's multiplier for the policy to 0 still turns it off.
fixes:
  - |
    The first server of an ``affinity`` group goes to a host with room for the group.
  - |
    Neither a soft policy nor a failed build sends a server to an unsafe region.
  - |
    A lost claim no longer makes the other hosts look dead, or loses a host with shared storage.
    Racing schedulers spread over equally good hosts, and make fewer calls to placement.
  - |
    Ports and ignored NICs no longer multiply the candidates of a folded request.
  - |
    NICs and Blazar's leases no longer count as scarce. A plain server keeps off GPU hosts even where
    most hosts have GPUs.
