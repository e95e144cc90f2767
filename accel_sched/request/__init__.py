"""What a server asks for: flavor keys and device profiles, resolved to one typed request."""
