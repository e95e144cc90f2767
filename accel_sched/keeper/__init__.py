"""Loading regions ahead of demand."""
