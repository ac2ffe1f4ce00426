"""Follows an HTCondor schedd's queue log and history files. See docs/reference/attached-pools.md."""

from .batch import Batch, Entry, Jobs
from .follower import ScheddFollower, survey

__all__ = ["Batch", "Entry", "Jobs", "ScheddFollower", "survey"]
