# What "accel-sched keep" keeps loaded. See docs/keeper.rst.
version: 1
functions:
  # Always keep two idle regions warm.
  - {name: gzip, idle: 2}
  # And replace the function's other images with this one, as their regions fall idle.
  - {name: fft, idle: 1, image: 5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11}
# Spend the other idle regions on what is asked for.
follow_demand: true
# Over all keepers together.
max_loading: 2
