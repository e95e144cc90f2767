---
features:
  - |
    ``accel-sched inventory apply`` describes cards, regions and their memory to placement from one
    YAML file. ``drain`` and ``undrain`` take them out of service and back, ``provider-yaml`` prints
    the flat model for Nova, and ``from-margo`` converts a Margo device-capability document. None of
    them attaches hardware to a server.
  - |
    The flavor key ``device_memory1:16GB=required`` asks for an accelerator with at least that much
    memory. The smallest device that fits goes first.
  - |
    ``accel-sched allocation`` shows the hosts, cards, regions and functions that servers hold, and
    with ``-f flux-r`` writes them as a Flux R document whose ids are logical.
