"""Reads a snapshot as a yard that stands still: its text goes into stores, which the usual routes serve."""
