"""Runs workflows. Their state is in the store, and changes in the same commit as the jobs that cause it."""
