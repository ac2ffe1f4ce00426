"""What root does for a shared yard: sets up its directory, and runs the launcher."""
