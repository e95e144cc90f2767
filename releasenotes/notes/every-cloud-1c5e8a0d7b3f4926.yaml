---
features:
  - |
    One line of ``nova.conf`` sets up the scheduler, on Nova 27 to 34 and Python 3.9 or later.
  - |
    ``accel-sched capacity`` says how many more servers of a flavor fit, and what stops the next.
    The exporter has the same figures. With the scheduler's configuration, ``capacity``, ``explain``
    and ``status`` know dead hosts, NUMA nodes and Nova's PCI tracker.
  - |
    ``doctor`` checks the configuration with its PCI aliases, ``check`` checks flavors, ``explain``
    ranks the hosts for a flavor, ``status`` shows the fleet, and ``allocation`` shows what a server
    holds, also for Flux. The policy files in ``etc/policy/`` let a reader run ``capacity``,
    ``check``, ``explain``, ``status`` and ``allocation``.
  - |
    Shadow mode shows what the plugin would do while Nova still decides. ``why`` and ``report`` read
    a log of decisions, and show the filter that refused a server, refusals by flavor, whole hosts
    and batches by rack. statsd and Prometheus get metrics, with alerts and a Grafana dashboard.
  - |
    ``demo`` and ``simulate`` compare stock Nova with the plugin on a workload, without a cloud.
    ``simulate`` can take your own fleet and trace, with their GPU models and racks.
  - |
    ``inventory`` drains devices, PCI GPUs in placement included, and describes other hardware to
    placement from a YAML file or a Margo document.
upgrade:
  - |
    Install the package again, with the same extras, and load the new alerts and dashboard from
    ``etc/monitoring/``. If readers run the commands, copy the new files from ``etc/policy/``.
  - |
    Check the scripts that run the commands:

    * ``doctor`` exits with 1 for an alias that Nova refuses, and if aliases use the PCI tracker
      without ``PciPassthroughFilter``.
    * ``status`` has the new state ``down``, and counts nothing as free on such a host. A host
      is not whole if a flavor would take all of its devices and no such flavor fits there.
    * ``-f csv`` puts ``'`` before text that begins like a formula. Use ``-f json`` for exact names.
    * ``inventory drain HOST`` and ``undrain HOST`` include the host's PCI accelerators.
    * ``report --gpu-trace`` includes plain and refused servers. ``simulate`` reads the columns
      ``model``, ``rack``, ``spine``, ``count`` and ``batch``, so a file that already has one gives
      other figures.
  - |
    **If you ran without** ``AcceleratorFilter``, the scheduler now refuses unsafe devices, and
    accelerator requests with a malformed key. Run ``accel-sched check --all`` first, and correct
    each error. Write ``preferred`` where a server may do without what a key asks for. A running
    server keeps the keys that it was booted with, so its evacuation can be refused too. To find any
    other request that would be refused, start with ``shadow = true``, and look for ``Flavor``
    warnings and ``Shadow mode`` lines in the log.
  - |
    You can remove ``fold_groups`` and ``warm_first``, which do nothing. Beside the weighers, you
    can remove ``AcceleratorFilter`` and ``accel_sched.all_filters`` too.
  - |
    Update any alerts on the log. ``AcceleratorFilter refused devices:`` is now
    ``accel-sched refused devices:``, and ``Placement's reply stopped at`` is gone. Nova may log
    ``Filtering removed all hosts`` for a boot that then succeeds.
  - |
    In a cloud with accelerators, a server group's soft policy now beats Nova's RAM and CPU
    weighers, for plain servers too. Setting Nova's multiplier for the policy to 0 turns it off.
  - |
    If your present release has no ``status --devices``, these changes apply too:

    * Scripts that read ``status`` or ``allocation`` by position should name their columns with
      ``-c``. The graph of ``-f flux-r`` now has a ``cluster`` at its root, and a vertex for each
      core and GPU.
    * ``check`` exits with 1 for a flavor that would get no device, or not its required function.
    * With only ``--config-file``, commands read ``/etc/nova/nova.conf.d`` first, as the scheduler
      does. Add ``--config-dir`` to read another directory.
    * If a host has a ``$COMPUTE_NODE`` entry, run ``inventory provider-yaml`` again with
      ``--merge``.
    * ``inventory drain HOST`` and ``undrain HOST`` include Cyborg's devices, even one that was
      reserved by other means.
