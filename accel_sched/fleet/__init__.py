"""Hosts, their devices and what the regions hold, for the scheduler and the commands alike."""
