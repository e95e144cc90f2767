"""The accel-sched program. Each command has a module or a folder, with its flags and its work."""
