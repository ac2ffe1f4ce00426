"""One follower for any number of HTCondor event logs that other programs write."""

from jobyard.logs.follow.catalog import Notice
from jobyard.logs.follow.follower import Batch, Follower
from jobyard.logs.follow.patterns import check_pattern
from jobyard.logs.follow.reading import Followed

__all__ = ["Batch", "Followed", "Follower", "Notice", "check_pattern"]
