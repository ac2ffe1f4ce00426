"""Writes a workflow's status file and picture."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from typing import Any

from jobyard.model.dag import SUBMITTED, DotFile, Join, NodeStatus, StatusFile
from jobyard.submit.dag import dot_text, status_text


def write_reports(order: dict[str, Any]) -> list[str]:
    """Returns what went wrong."""
    nodes, now = [NodeStatus(*row) for row in order["nodes"]], int(time.time())
    texts = {}
    if "status" in order:
        setting, dag_path, status, note = order["status"]
        file = StatusFile(*setting)
        following = now + file.seconds if status == SUBMITTED else 0
        text = status_text(dag_path, nodes, status=status, note=note, now=now, next_update=following)
        texts[os.path.join(order["cwd"], file.path)] = text
    if "dot" in order:
        dot, joins = DotFile(*order["dot"][0]), [Join(*join) for join in order["dot"][1]]
        path = os.path.join(order["cwd"], dot.path)
        if not dot.overwrite:
            path = next(name for n in itertools.count() if not os.path.lexists(name := f"{path}.{n}"))
        texts[path] = dot_text(nodes, joins, header=dot.header, now=now)
    os.umask(order["umask"])
    problems = []
    for path, text in texts.items():
        try:
            _replace_file(path, text.encode("utf-8", "surrogateescape"))
        except OSError as error:
            problems.append(f"cannot write {path}: {error.strerror}")
    return problems


def _replace_file(path: str, content: bytes) -> None:
    """A reader never sees half of it. A link is followed, and a device such as /dev/null stays one."""
    path = os.path.realpath(path)
    if os.path.exists(path) and not os.path.isfile(path):
        with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb") as device:
            device.write(content)
        return
    draft = os.path.join(os.path.dirname(path), f".jobyard-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)
