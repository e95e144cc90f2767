---
features:
  - |
    ``status`` and ``allocation`` show each region's image, and whether it is loading or suspect.
    ``accel-sched unmark`` removes marks.
  - |
    ``status --devices`` counts free and stranded devices, whole hosts and whole link groups.
    ``check`` and ``explain`` read ``pci_passthrough:alias`` through the configuration.
  - |
    ``doctor`` checks ``packing_weight_multiplier``, and warns while ``shadow`` is on.
  - |
    A device in the inventory file may have a ``link_group``.
upgrade:
  - |
    ``check`` exits with 1 for a flavor that would get no device, or not its required function, on
    this cloud. ``no-profile`` is an error where the devices are Cyborg's. The new codes are
    ``no-device``, ``no-fit``, ``cannot-program``, ``not-together``, ``bad-together``,
    ``unknown-alias`` and ``bad-alias``.
  - |
    ``status`` and ``allocation`` have more columns, after the existing ones. A script that reads
    ``-f value`` or ``-f csv`` by position can name its columns with ``-c``.
fixes:
  - |
    ``check`` proposes only device profiles that Cyborg programs. It no longer advises deactivating
    the old version of a bitstream, which regions may still hold.
  - |
    ``status`` does not count a copy on a disabled host as idle or free.
  - |
    ``doctor`` does not warn of missing FPGA regions, or a missing Cyborg, on a cloud of GPUs.
