"""The loop that decides and commits, and the questions that it answers."""
