"""The little code of ours that runs inside the services' processes."""
