"""The process that reads and writes a user's files for the manager, as that user."""
