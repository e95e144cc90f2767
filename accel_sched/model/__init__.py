"""Plain typed values, and the parsers that make them."""
