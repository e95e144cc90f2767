---
features:
  - |
    Devices of one resource class are different models if flavors, aliases or device profiles tell
    them apart by a required or forbidden trait. Each model is packed and spared by itself, and
    ``status`` counts a device as stranded if no flavor accepts its traits.
upgrade:
  - |
    A PCI device is now an accelerator whoever made it, unless it is a NIC, a disk, a switch or a
    side function of a card. Look at ``accel-sched status --devices``. If it lists a device that
    plain servers need not keep off, such as a USB controller, add that class to
    ``ignored_resource_classes``.
  - |
    A class of your own that stands only for NICs, disks or switches is now a companion. If it is a
    DPU that should be packed, add it to ``accelerator_resource_classes``.
fixes:
  - |
    With PCI in placement, a server that asked for several virtual functions could be built with
    fewer, if its alias matched only some devices of its class, as by ``device_type`` or
    ``live_migratable``. Such devices are no longer chosen, nor counted as room. Servers that were
    built short stay so until they are shelved and unshelved.
  - |
    Dedicated and shared CPUs are no longer added up in packing, ``status``, the exporter and
    ``simulate --save-fleet``. More devices may now show as stranded.
  - |
    A ``ram_allocation_ratio`` other than 1 no longer changes which NUMA nodes seem to hold a pinned
    server. Below 1, such servers were spread over whole hosts.
  - |
    The scheduler's time for a request no longer grows with the number of a card's virtual
    functions.
