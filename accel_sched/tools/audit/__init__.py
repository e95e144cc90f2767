"""Where placement and Cyborg disagree, and what can safely be done about it."""
