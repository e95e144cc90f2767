"""Why a server went where it did, from the decision log."""
