"""Runs jobs on this machine, through a keeper."""
