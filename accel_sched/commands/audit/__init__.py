"""accel-sched audit: finding where placement, Cyborg and Nova disagree."""
