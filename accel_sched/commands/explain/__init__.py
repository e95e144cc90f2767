"""Where a flavor's servers would go, and why."""
