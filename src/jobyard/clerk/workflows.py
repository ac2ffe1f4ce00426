"""Reads the files of a workflow's nodes, as they start."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import stat
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from jobyard.config import Config
from jobyard.errors import InputError
from jobyard.model.dag import (
    SUBDAG,
    Dag,
    Description,
    Node,
    NodeRun,
    Variable,
    collector_paused,
)
from jobyard.submit.dag import (
    Rescue,
    apply_rescue,
    find_rescue,
    read_dag,
    read_node_jobs,
    real_path,
)

_SECONDS_A_NODE = 90
_SECONDS_A_CALL = 0.1  # then the first nodes are queued, and other workflows get a turn
_LARGEST_ANSWER = 48 << 20
_LARGE_ANSWER = 1 << 20


class _TooSlowError(Exception):
    pass


@contextlib.contextmanager
def _deadline(seconds: int) -> Iterator[None]:
    def give_up(number: int, frame: object) -> None:
        raise _TooSlowError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def read_nodes(site: list[Any], orders: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Answers the first orders, and at least one."""
    began, answers = time.monotonic(), []
    for order in orders:
        node = Node.from_json(order["node"])
        try:
            with _deadline(_SECONDS_A_NODE):
                answer = _read_node(node, order, *site)
        except InputError as error:
            answer = {"problem": str(error)}
        except _TooSlowError:
            answer = {"problem": f"{node.file or node.source} was not read within {_SECONDS_A_NODE} seconds"}
        if (size := len(json.dumps(answer))) > _LARGEST_ANSWER:
            problem = f"{node.file or node.source} comes to more than {_LARGEST_ANSWER >> 20} MB"
            answer = {"problem": f"{problem}\n  split it among several nodes"}
        answers.append(answer)
        if size > _LARGE_ANSWER or time.monotonic() - began > _SECONDS_A_CALL:
            break
    return answers


def _read_node(
    node: Node,
    order: dict[str, Any],
    cwd: str,
    environ: dict[str, str],
    assignments: list[str],
    locations: dict[str, str],
    engine_kind: str,
) -> dict[str, Any]:
    directory = os.path.join(cwd, node.directory)
    with contextlib.suppress(OSError, ValueError):
        # Opening a pipe would hold up this workflow's other nodes.
        if node.file and stat.S_ISFIFO(os.stat(os.path.join(directory, node.file)).st_mode):
            raise InputError(f"{node.source}:{node.line}: {node.file} is a pipe\n  name a regular file")
    if node.kind == SUBDAG:
        dag = read_dag(node.file, cwd=directory)
        path = None if order["ignores_rescue"] else find_rescue(node.file, cwd=directory)
        rescue = apply_rescue(dag, path, cwd=directory) if path else None
        return {
            "dag": dag_text(dag, rescue),
            "directory": real_path(directory, ""),
            "file": real_path(directory, node.file),
            "warnings": dag.warnings,
        }
    run = NodeRun(*order["run"])
    submission = read_node_jobs(
        with_assignments(node, assignments),
        run._replace(parents=tuple(run.parents)),
        description=order["description"] and Description(*order["description"]),
        cwd=cwd,
        environ=environ,
        new_cluster_id=lambda: order["cluster"],
        map_location=Config(locations=locations).map_location if locations else str,
        engine_kind=engine_kind,
    )
    check_one_cluster(node, len(submission.clusters))
    return {"jobs": next(map(vars, submission.clusters), None), "warnings": submission.warnings}


@collector_paused()
def dag_text(dag: Dag, rescue: Rescue | None) -> str:
    return json.dumps({**dag.to_json(), "rescue": rescue}, separators=(",", ":"), check_circular=False)


def with_assignments(node: Node, assignments: list[str]) -> Node:
    """Those of the command line outrank both VARS and the submit file."""
    given = (assignment.partition("=") for assignment in assignments)
    return replace(node, vars=(*node.vars, *(Variable(n.strip(), v.strip(), True) for n, _, v in given)))


def check_one_cluster(node: Node, clusters: int) -> None:
    if clusters > 1:
        raise InputError(
            f"{node.source}:{node.line}: node {node.name} queues {clusters} executables, and a node is one "
            "cluster\n  give each its own node"
        )
