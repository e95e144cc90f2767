"""What is known about bitstreams and device profiles, and where it comes from."""
