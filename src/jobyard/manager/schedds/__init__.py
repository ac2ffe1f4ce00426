"""Attached HTCondor pools: a copy of each schedd's jobs, kept up from its files."""
