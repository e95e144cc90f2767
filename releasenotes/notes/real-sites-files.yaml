---
features:
  - |
    The commands take ``--config-dir``, and ``--default-config`` for a scheduler that is started
    with no arguments. ``doctor`` lists the files that it read, and warns of settings in
    ``nova.conf.d`` that have no effect.
  - |
    ``doctor`` and ``explain`` count the multipliers in aggregate metadata.
  - |
    The policy files in ``etc/policy/`` let a reader run ``check``, ``explain``, ``status`` and
    ``allocation``.
  - |
    ``inventory provider-yaml --merge FILE`` copies in the site's ``$COMPUTE_NODE`` entry, which
    Nova skips on a host that has an entry of its own. Without it, the command warns.
upgrade:
  - |
    With only ``--config-file``, the commands read ``/etc/nova/nova.conf.d`` first, as the scheduler
    does. Add ``--config-dir`` to read another directory in its place.
  - |
    If a host has both a ``$COMPUTE_NODE`` entry and the output of ``inventory provider-yaml``,
    Nova has been skipping the former. Make the output again with ``--merge``.
  - |
    The graph of ``allocation -f flux-r`` has a ``cluster`` at its root, a vertex for each core and
    each GPU, and the ``paths`` and ``rank`` that Fluxion needs. ``execution`` is unchanged.
fixes:
  - |
    The commands read options that refer to Nova's, such as ``catalog_file =
    $state_path/catalog.yaml``.
  - |
    ``check`` reports what Nova's validators refuse, such as ``resources:GPU=1``, and misspelt keys
    in device profiles.
  - |
    A drained card stays drained when ``inventory apply`` is killed while it replaces the card's
    regions.
  - |
    The plugin loads where PyYAML was built without libyaml.
