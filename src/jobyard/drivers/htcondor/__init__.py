"""HTCondor, through condor_submit and condor_rm. Jobs are followed by their event log."""

from .driver import HTCondor

__all__ = ["HTCondor"]
