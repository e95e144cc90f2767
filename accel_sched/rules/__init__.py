"""The rules for any accelerator, each in a file. ``accel_sched/order.py`` puts them in order."""
