"""What the commands find out, in a folder for each."""
