---
features:
  - |
    One line of ``nova.conf`` sets up the scheduler, on Nova 27 to 34 and Python 3.9 or later.
  - |
    ``accel-sched capacity`` says how many more servers of a flavor fit, and what stops the next.
  - |
    ``doctor`` checks the configuration, ``check`` checks flavors, ``explain`` ranks the hosts for a
    flavor, ``status`` shows the fleet, and ``allocation`` shows what a server holds, also for Flux.
    The policy files in ``etc/policy/`` let a reader run the last four.
  - |
    Shadow mode shows what the plugin would do while Nova still decides. ``why`` and ``report`` read a
    log of decisions. statsd and Prometheus get metrics, with alerts and a Grafana dashboard.
  - |
    ``demo`` and ``simulate`` compare stock Nova with the plugin on a workload, without a cloud.
  - |
    ``inventory`` drains devices, and describes other hardware to placement from a YAML file or a
    Margo document.
upgrade:
  - |
    **If you ran without** ``AcceleratorFilter``, the scheduler now refuses unsafe devices, and
    accelerator requests with a malformed key. Run ``accel-sched check --all`` first, and correct each
    error. Write ``preferred`` where a server may do without what a key asks for. A running server keeps
    the keys that it was booted with, so its evacuation can be refused too. To find the rest, start with
    ``shadow = true``, and look for ``Flavor`` warnings and ``Shadow mode`` lines in the log.
  - |
    You can remove ``fold_groups`` and ``warm_first``, which do nothing. Beside the weighers, you can
    remove ``AcceleratorFilter`` and ``accel_sched.all_filters`` too.
  - |
    Update any alerts on the log. ``AcceleratorFilter refused devices:`` is now ``accel-sched refused
    devices:``, and ``Placement's reply stopped at`` is gone. Nova may log ``Filtering removed all
    hosts`` for a boot that then succeeds.
  - |
    In a cloud with accelerators, a server group's soft policy now beats Nova's RAM and CPU weighers,
    for plain servers too. Setting Nova's multiplier for the policy to 0 turns it off.
  - |
    From a release without ``status --devices``:

    * Scripts that read ``status`` or ``allocation`` by position should name their columns with ``-c``.
      The graph of ``-f flux-r`` now has a ``cluster`` at its root, and a vertex for each core and GPU.
    * ``check`` exits with 1 for a flavor that would get no device, or not its required function.
    * With only ``--config-file``, commands read ``/etc/nova/nova.conf.d`` first, as the scheduler
      does. Add ``--config-dir`` to read another directory.
    * If a host has a ``$COMPUTE_NODE`` entry, run ``inventory provider-yaml`` again with ``--merge``.
    * ``inventory drain HOST`` and ``undrain HOST`` include Cyborg's devices, even one that was
      reserved by other means.
