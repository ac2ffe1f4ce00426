"""Lists and reports over HTTP, with 1,000,000 finished jobs and 100,000 queued. It needs 1 GB of disk."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator

from history import FINISHED, filled_yard
from measuring import Figure, Yard, main, seconds_of, spread
from queries import Asker

import jobyard
from jobyard.store.database import open_for_writing

REQUESTS: dict[str, tuple[str, dict[str, object]]] = {
    "A page of submissions": ("/submissions", {}),
    "The same, of a user who left": ("/submissions", {"owner": "early"}),
    "The same, with 10 jobs of each": ("/submissions", {"jobs": 10}),
    "Submitters": ("/submitters", {}),
    "Slots": ("/slots", {}),
    "Engines": ("/engines", {}),
    "Daemons": ("/daemons", {}),
    "Usage by user, last 30 days": ("/usage", {"since": "30d"}),
    "Usage by user, the whole year": ("/usage", {}),
    "Usage by user, batch and month, as CSV": (
        "/usage",
        {"by": "owner,batch", "period": "month", "format": "csv"},
    ),
    "The timeline of an hour": ("/timeline", {}),
    "The timeline of the year": ("/timeline", {"since": "365d"}),
    "Metrics": ("/metrics", {}),
}


def _give_run_times(yard: Yard) -> None:
    """Up to two hours each. The manager then sums them up, as it does after a salvage."""
    length = "(key % 7919 * 97 % 7200)"
    start = f"max(submitted, completed - {length})"
    with contextlib.closing(open_for_writing(f"{yard.folder}/yard/store.db")) as db:
        db.execute(
            f"""UPDATE jobs SET attrs = json_set(attrs, '$.JobStartDate', {start},
                    '$.JobCurrentStartDate', {start}, '$.RemoteWallClockTime', completed - {start})
                WHERE finished IS NOT NULL;
                INSERT OR REPLACE INTO meta VALUES ('uncharged', 1)"""
        )


def reports(rounds: int, directory: str | None) -> Iterator[Figure]:
    with filled_yard(FINISHED, directory) as (yard, _):
        yard("daemon", "stop")
        _give_run_times(yard)
        summing = seconds_of(yard, "run", "--hold", "--", "true")
        yield Figure(f"Summing up {FINISHED:,} jobs afresh", f"{summing:.1f} s")
        if (counted := jobyard.Client(yard.folder / "yard").usage(by=())[0]["jobs"]) < FINISHED:
            raise RuntimeError(f"the usage has only {counted} jobs")
        asker = Asker(yard)
        for what, (path, values) in REQUESTS.items():
            timings = [1000 * seconds_of(functools.partial(asker.get, path, **values)) for _ in range(rounds)]
            yield Figure(what, f"{spread(timings, '.0f')} ms")
        megabytes = yard.daemons()[0].memory_info().rss / 2**20
        yield Figure("The manager's memory after all these", f"{megabytes:.0f} MB", "150 MB", megabytes < 150)


if __name__ == "__main__":
    sys.exit(main(__doc__, reports))
