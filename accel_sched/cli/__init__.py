"""The accel-sched program. Commands import what is heavy when they run."""
