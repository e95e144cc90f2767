"""How many more servers of a flavor would boot, and what stops the next."""
