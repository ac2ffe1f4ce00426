"""Yards with a year of finished jobs."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import random
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from measuring import KEPT_VARIABLE, Yard, fresh_yard, sized

from jobyard.model.ids import job_key
from jobyard.model.job import State
from jobyard.store.database import atomically, encode, open_for_writing
from jobyard.store.indexing import INDEXED_COLUMNS, Indexes, terms_of
from jobyard.store.reader import STATE_COLUMNS

FINISHED = sized(1_000_000, 40_000)
YEAR = 365 * 86400
BEGAN = int(time.time()) - YEAR
CLUSTER_SIZES = [1] * 50 + [10] * 15 + [100] * 3 + [500]
HELD = 100


def _write_history(yard: Yard, count: int) -> None:
    """A year of jobs like the yard's first, written straight into its store."""
    chance = random.Random(count)
    with contextlib.closing(open_for_writing(f"{yard.folder}/yard/store.db")) as db, atomically(db):
        db.pragma("cache_size", -400_000)
        ad, attrs = map(json.loads, db.execute("SELECT ad, attrs FROM clusters, jobs").get)
        ad["Environment"] = ad["Environment"][:1000]
        # It stays as a straggler: the first to be submitted, and the last to finish.
        db.execute("UPDATE clusters SET ad = ?", (encode(ad | {"QDate": BEGAN}),))
        db.execute("DELETE FROM periods")
        Indexes(db).rebuild()
        made, cluster, keys = 0, 1, list[int]()
        for size in itertools.cycle(CLUSTER_SIZES):
            if made >= count:
                break
            cluster += 1
            # One user left early, so that none of their jobs is near the end at which a listing begins.
            owner = "early" if made < count // 10 else f"user{chance.randrange(20)}"
            batch = f"batch{made * 200 // count}"
            shared = ad | {"Owner": owner, "JobBatchName": batch, "QDate": BEGAN + YEAR * made // count}
            inherited, rows, states = terms_of(shared), [], Counter[State]()
            for proc in range(size):
                made += 1
                code = 137 if made % (count // 200) == 0 else int(chance.random() < 0.03)
                ended = BEGAN + YEAR * made // count + chance.randrange(600)
                own = attrs | {"ExitCode": code, "CompletionDate": ended, "EnteredCurrentStatus": ended}
                own["MemoryUsage"] = chance.randrange(100_000)
                state = State.FAILED if code else State.SUCCEEDED
                states[state] += 1
                keys.append(job_key(cluster, proc))
                rows.append((keys[-1], int(state), ended, encode(own), *terms_of(own, inherited)))
            db.execute("INSERT INTO clusters (id, gate, ad) VALUES (?, 0, ?)", (cluster, encode(shared)))
            db.executemany(
                f"""INSERT INTO jobs (priority, key, state, finished, attrs, {INDEXED_COLUMNS})
                    VALUES (0{", ?" * len(rows[0])})""",
                rows,
            )
            db.execute(
                f"INSERT INTO tallies (cluster, batch, {STATE_COLUMNS}) VALUES (?, ?{', ?' * len(State)})",
                (cluster, encode(batch), *(states[state] for state in State)),
            )
            if len(keys) > 10_000 or made >= count:
                Indexes(db).cover(keys)
                keys.clear()
        db.execute("UPDATE meta SET value = ? WHERE name = 'last_cluster'", (cluster,))


def add_history(yard: Yard, count: int) -> None:
    """Writing takes a minute, so the scripts of one run share a copy."""
    yard("daemon", "stop")
    home = yard.folder / "yard"
    kept = Path(os.environ[KEPT_VARIABLE], f"history-{count}") if KEPT_VARIABLE in os.environ else None
    if kept and kept.exists():
        shutil.rmtree(home)
        shutil.copytree(kept, home)
    else:
        _write_history(yard, count)
        if kept:
            shutil.copytree(home, f"{kept}.new", ignore=shutil.ignore_patterns("*.sock"))
            os.rename(f"{kept}.new", kept)
    os.sync()


@contextlib.contextmanager
def filled_yard(finished: int, directory: str | None) -> Iterator[tuple[Yard, int]]:
    """With a tenth as many waiting. Gives the last cluster id of the history too."""
    with fresh_yard(directory) as yard:
        add_history(yard, finished)
        waiting = "executable = /bin/true\nrequirements = false\nbatch_name = waiting{}\nqueue {}\n"
        clusters = []
        for number in range(4):
            (yard.folder / "job.sub").write_text(waiting.format(number, finished // 40))
            clusters.append(int(yard("submit", "job.sub")))
        yard("run", "--hold", "--count", HELD, "--", "true")
        yield yard, clusters[0] - 1
