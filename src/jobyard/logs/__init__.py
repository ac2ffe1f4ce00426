"""HTCondor's log formats."""
