"""What the scheduler did over a time, from the decision log."""
