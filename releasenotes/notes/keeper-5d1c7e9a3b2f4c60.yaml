---
features:
  - |
    ``accel-sched keep`` keeps functions loaded on Cyborg's idle regions, as a file says, and rolls
    out new images as regions fall idle. With it, one device profile serves every flavor, and
    ``function_name`` picks the function. ``accel-sched load`` loads the regions that you name.
  - |
    ``accel-sched audit`` finds where placement and Cyborg disagree, and ``--fix`` repairs what is
    safe to repair. Run it once after installing, to mark the regions that were loaded before.
  - |
    ``inventory drain`` and ``undrain`` work on Cyborg's providers.
upgrade:
  - |
    ``inventory drain HOST`` now drains the host's Cyborg devices too, and ``undrain HOST`` offers
    them again, even one that was reserved by other means.
