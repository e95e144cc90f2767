"""The ways in which Nova moves a server, the gentlest first."""

LIVE_MIGRATE, MIGRATE, SHELVE = METHODS = "live-migrate", "migrate", "shelve"
