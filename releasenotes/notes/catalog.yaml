---
features:
  - |
    Each scheduler worker reads the device profiles and bitstreams as it starts, so its first
    request finds a warm region too. ``[accel_sched] catalog_wait`` sets how long a request may
    wait for what is not yet known, and the log warns when that runs out.
upgrade:
  - |
    A list of Glance's images may have 200 pages. With ``api_limit_max`` below 500 in Glance, that
    is fewer than the 100,000 images that are otherwise allowed.
fixes:
  - |
    A call to Keystone, Glance or Cyborg whose reply never ends is closed and logged as an outage.
    It used to block that lookup until the scheduler was restarted.
  - |
    Signing in to read Glance and Cyborg uses the TLS settings of the section that gives the
    credentials. That section's ``cafile`` also vouches for a service whose own section has none.
  - |
    A misspelt function name no longer costs seconds of CPU in a large catalog.
