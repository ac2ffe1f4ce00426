"""Follows an HTCondor schedd's queue log and history files. See docs/attached-pools.md."""

from .batch import Batch, Entry, Jobs
from .follower import ScheddFollower, survey

__all__ = ["Batch", "Entry", "Jobs", "ScheddFollower", "survey"]
