---
features:
  - |
    GPUs are packed, and plain servers kept off their hosts, with Nova's default PCI set-up and
    halfway through a move to PCI in placement.
  - |
    The scheduler knows NUMA nodes, PCI NUMA policies and huge pages. With PCI in placement, pinned
    servers fill one node first, each GPU gets the NIC of its own switch and the audio function of
    its own slot, and link groups may nest, as the pairs and fours of an HGX board do.
  - |
    ``[accel_sched] topology_keys = rack,spine`` keeps a batch or a server group in one rack, and
    the flavor key ``others:together:rack=required`` insists on it. ``doctor`` checks the
    aggregates, and ``check`` has the new codes ``no-aggregate`` and ``not-in-placement``.
upgrade:
  - |
    Where ``pci_in_placement`` is off, GPU servers now fill hosts rather than spread.
    ``packing_weight_multiplier = 0`` leaves that, and racks, to Nova. Remove a raised ``pci_weight_multiplier``,
    which would overrule the packing.
  - |
    Where ``pci_in_placement`` is off, a GPU flavor is now refused if it has a malformed key of ours,
    or requires ``others:together:link``, ``others:together:card``, ``device_memory`` or a function,
    which cannot be enforced there. Run ``accel-sched check --all`` with nova-api's
    ``--config-file`` before you upgrade, and remove those keys or write ``preferred``. A running
    server keeps the keys that it was booted with, so resize it before it needs to be evacuated.
  - |
    Where link groups nest, ``others:together:link=required`` now asks for a group of the smallest
    size that could hold the server. Write ``preferred`` if any wider group will do.
  - |
    ``others:together:card`` now counts a GPU's audio and USB functions, if the flavor asks for them.
