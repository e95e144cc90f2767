---
features:
  - |
    The plugin runs on Nova 27 to 34, and on Python 3.9.
fixes:
  - |
    The package no longer accepts libraries that are too old for it: cachetools below 4.0 did not
    import, and cliff 3.4 to 3.7 broke ``accel-sched check``. The new bounds are within the upper
    constraints of Nova 27, so installing beside a scheduler still upgrades nothing.
