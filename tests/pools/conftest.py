import json
import os

import pytest
from pools.spools import Spool

from jobyard.logs.schedd import ScheddFollower
from jobyard.manager.schedds.merging import MARKERS, Merger
from jobyard.manager.schedds.vetting import vetted
from jobyard.store.mirror import Mirror
from jobyard.store.reader import ALL_KEYS


class Copy:
    """A follower and its store, moved on step by step, as the manager and its clerk do."""

    def __init__(self, spool, path):
        self.mirror, self.warnings, self.problem = Mirror(str(path), lambda owner: None), [], None
        self._spool, self._follower = spool, None
        self.restart()

    def restart(self):
        self._close_follower()
        state = self.mirror.sources.markers(MARKERS), self.mirror.queued_ids()
        self._follower = ScheddFollower(os.fspath(self._spool.path), None, *state)

    def _close_follower(self):
        if self._follower:
            self._follower.close()

    def close(self):
        self._close_follower()
        self.mirror.close()

    def catch_up(self):
        """Returns how many jobs it was told of."""
        count = 0
        while True:
            news = vetted(json.loads(json.dumps(self._follower.poll())))
            with self.mirror.transaction():
                Merger(self.mirror).take_in(news)
            self.warnings += news.warnings
            self.problem = news.problem
            count += len(news.left.jobs + news.queued.jobs + news.recorded.jobs)
            if news.caught_up:
                return count

    def queue(self):
        self.catch_up()
        return [job.ad() for job in self.mirror.queued_jobs(*ALL_KEYS)]

    def history(self):
        self.catch_up()
        jobs = [job for job in self.mirror.jobs(*ALL_KEYS) if job.finished is not None]
        jobs.sort(key=lambda job: -job.finished)
        return [job.ad() for job in jobs]


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path / "spool")


@pytest.fixture
def copy(spool, tmp_path):
    made = Copy(spool, tmp_path / "copy.db")
    yield made
    made.close()
