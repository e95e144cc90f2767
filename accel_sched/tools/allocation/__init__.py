"""What servers hold."""
