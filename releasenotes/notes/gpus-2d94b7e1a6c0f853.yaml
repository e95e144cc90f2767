---
features:
  - |
    GPU servers are packed, and plain servers keep off GPU hosts. This works with Nova's default PCI
    set-up, PCI in placement, mediated devices and Cyborg, and it respects NUMA nodes.
  - |
    ``topology_keys = rack,spine`` keeps a batch or a server group in one rack, and the flavor key
    ``others:together:rack=required`` insists on it.
  - |
    With PCI in placement, a server's GPUs share a link group, and each gets its nearest NIC.
    Flavors can require ``others:together:link``, ``others:together:card`` or ``device_memory``.
upgrade:
  - |
    GPU servers now fill hosts rather than spread, also where ``pci_in_placement`` is off. Remove a
    raised ``pci_weight_multiplier``, which would overrule the packing.
    ``packing_weight_multiplier = 0`` leaves packing and racks to Nova.
  - |
    Where ``pci_in_placement`` is off, a GPU flavor is refused if it requires
    ``others:together:link``, ``others:together:card``, ``device_memory`` or a function. Run
    ``accel-sched check --all`` with nova-api's ``--config-file`` first, and remove those keys or
    write ``preferred``. Resize a running server that has such a key before it needs to be
    evacuated.
  - |
    NICs, disks and PCI devices of unknown vendors are not accelerators. Look at
    ``accel-sched status --devices``, and correct it with ``accelerator_resource_classes`` or
    ``ignored_resource_classes``.
  - |
    Where link groups nest, ``others:together:link=required`` asks for a group of the smallest size
    that could hold the server. Write ``preferred`` if a wider group will do.
    ``others:together:card`` counts a GPU's audio and USB functions, if the flavor asks for them.
