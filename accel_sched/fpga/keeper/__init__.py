"""Loading regions ahead of demand, and repairing those in doubt."""
