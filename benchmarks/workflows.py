"""A chain of nodes, the loading of a large workflow, and a wide join."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator

from measuring import JOBYARD, Figure, Yard, fresh_yard, main, seconds_of, sized, spread

import jobyard

CHAINED = sized(200)
LOADED = sized(100_000)
JOINED = sized(1_000)


def write_dag(yard: Yard, names: Iterable[str], more: Iterable[str], commands: str = "") -> None:
    (yard.folder / "node.sub").write_text(f"executable = /bin/true\n{commands}queue\n")
    lines = [*(f"JOB {name} node.sub" for name in names), *more]
    (yard.folder / "flow.dag").write_text("\n".join(lines) + "\n")


def chain(rounds: int, directory: str | None) -> Iterator[Figure]:
    each = []
    for _ in range(rounds):
        with fresh_yard(directory) as yard:
            edges = (f"PARENT n{i} CHILD n{i + 1}" for i in range(CHAINED - 1))
            write_dag(yard, (f"n{i}" for i in range(CHAINED)), edges)
            each.append(1000 * seconds_of(yard, "submit", "--wait", "flow.dag") / CHAINED)
    what = f"A chain of {CHAINED} nodes of `/bin/true`, from the command's start to its end"
    yield Figure(what, spread(each, ".1f") + " ms a node", "20 ms", statistics.median(each) <= 20)


def load(rounds: int, directory: str | None) -> Iterator[Figure]:
    seconds, slowest = [], []
    for _ in range(rounds):
        with fresh_yard(directory) as yard:
            more = [f'VARS n{i} sample="{i}"' for i in range(LOADED)]
            more += (f"PARENT n{(i - 1) // 2} CHILD n{i}" for i in range(1, LOADED))
            # The first node is held, so that what other jobs wait for is the loading and nothing else.
            write_dag(yard, (f"n{i}" for i in range(LOADED)), more, "arguments = $(sample)\nhold = true\n")
            client, others, began = jobyard.Client(yard.folder / "yard"), [], time.perf_counter()
            command = [JOBYARD, "submit", "flow.dag"]
            with subprocess.Popen(command, env=yard.env, cwd=yard.folder, stdout=subprocess.PIPE) as submit:
                while submit.poll() is None:
                    others.append(seconds_of(lambda client=client: client.wait(client.run(["/bin/true"]))))
                    time.sleep(0.05)
                seconds.append(time.perf_counter() - began)
                if client.show(int(submit.communicate()[0]))["DAG_NodesTotal"] != LOADED:
                    raise RuntimeError("the workflow was not loaded whole")
            slowest.append(1000 * max(others))
    what = f"`submit` of a tree of {LOADED:,} nodes, each with VARS"
    yield Figure(what, spread(seconds, ".1f") + " s", "10 s", statistics.median(seconds) <= 10)
    what = "Meanwhile, the slowest other job, from its submission to its end"
    yield Figure(what, spread(slowest, ",.0f") + " ms", "1 s", statistics.median(slowest) <= 1000)


def join(rounds: int, directory: str | None) -> Iterator[Figure]:
    parents, children = ([f"{side}{i}" for i in range(JOINED)] for side in "pc")
    shapes = {"joined": [f"PARENT {' '.join(parents)} CHILD {' '.join(children)}"], "apart": []}
    seconds: dict[str, list[float]] = {shape: [] for shape in shapes}
    sizes = {}
    for _ in range(rounds):
        for shape, lines in shapes.items():
            with fresh_yard(directory) as yard:
                write_dag(yard, parents + children, lines)
                seconds[shape].append(seconds_of(yard, "submit", "--wait", "flow.dag"))
                yard("daemon", "stop")
                sizes[shape] = os.path.getsize(yard.folder / "yard" / "store.db")
    ratio = statistics.median(seconds["joined"]) / statistics.median(seconds["apart"])
    yield Figure(
        f"{2 * JOINED:,} nodes of `/bin/true` with no dependency", spread(seconds["apart"], ".1f") + " s"
    )
    what = f"The same as {JOINED:,} parents of {JOINED:,} children"
    yield Figure(
        what, f"{spread(seconds['joined'], '.1f')} s; {ratio:.2f} of that", "1.5 of that", ratio <= 1.5
    )
    extra = (sizes["joined"] - sizes["apart"]) / 1000
    yield Figure("What that join adds to the store", f"{extra:,.0f} kB", "under a byte an edge", extra < 1000)


if __name__ == "__main__":
    sys.exit(main(__doc__, chain, load, join))
