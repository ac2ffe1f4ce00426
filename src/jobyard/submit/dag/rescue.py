"""DAGMan's rescue files, which list the nodes that an earlier run finished."""

import os
import re
from typing import NamedTuple

from jobyard.host import as_native
from jobyard.model.dag import FINAL, Dag, Node
from jobyard.submit.dag import graph
from jobyard.submit.dag.reading import Reading
from jobyard.submit.dag.settings import read_retry
from jobyard.submit.dag.words import Statements, exactly, keyword_of, take_word
from jobyard.submit.messages import MistakeError, Place, shown


class Rescue(NamedTuple):
    done: list[str]
    """The nodes that are done by its word alone."""
    written: float | None
    """A later run knows better. None if the user chose this file, which then counts whatever its age."""


# DAGMan makes a node of each join, and lists those too.
_JOIN_NODE = re.compile(r"_condor_join_node[0-9]+$")


def find_rescue(path: str, *, cwd: str, number: int | None = None, multiple: bool = False) -> str | None:
    """The DAG's rescue file with that number, or else its newest. `multiple`: it is the first of several."""
    stem = f"{path}{'_multi' if multiple else ''}.rescue"
    if number is not None:
        if not os.path.exists(as_native(os.path.join(cwd, wanted := f"{stem}{number:03}"))):
            raise Place(wanted).error("there is no such rescue file", "check the number")
        return wanted
    directory, start = os.path.split(as_native(os.path.join(cwd, stem)))
    try:
        endings = [name[len(start) :] for name in os.listdir(directory) if name.startswith(start)]
    except (OSError, ValueError):
        return None
    numbers = [ending for ending in endings if re.fullmatch(r"(?!000)[0-9]{3}", ending)]
    return stem + max(numbers) if numbers else None


def apply_rescue(dag: Dag, path: str, *, cwd: str) -> Rescue:
    """Marks nodes as done. Raises InputError for a damaged file, and the DAG is then of no use."""
    reading = Reading(cwd)
    try:
        lines = reading.lines_of(path)
    except MistakeError as mistake:
        raise Place(path).error(mistake.cause, mistake.advice) from None
    nodes = {node.name: node for node in dag.nodes}
    to_do = [node for node in dag.nodes if not node.done]
    for number, line in Statements(lines):
        try:
            if (name := _apply(line, nodes)) not in nodes and not _JOIN_NODE.search(name):
                cause = f"{shown(name)} is not a node of {dag.path}, so this line has no effect"
                reading.warnings.add(Place(path, number), cause, "a node that was renamed will run again")
        except MistakeError as mistake:
            reading.report(Place(path, number), mistake, line)
    if reading.errors:
        raise reading.refusal()
    graph.warn_of_early_done(dag.nodes, dag.joins, reading.warnings)
    dag.rescue_file = path
    dag.warnings += (text for text in reading.warnings.texts() if text not in dag.warnings)
    try:
        written = os.stat(as_native(os.path.join(cwd, path))).st_mtime
    except OSError:
        written = None
    return Rescue([node.name for node in to_do if node.done], written)


def rescue_notes(dag: Dag) -> list[str]:
    if dag.rescue_file is None:
        return []
    done = f"{sum(node.done for node in dag.nodes):,} of {len(dag.nodes):,} nodes are done"
    return [f"by {dag.rescue_file}, {done}\n  to run them all, add --force"]


def _apply(line: str, nodes: dict[str, Node]) -> str:
    """Returns the name that the line is about."""
    word, rest = take_word(line)
    if keyword_of(word) == "DONE":
        # DAGMan writes a name as it is, even one with spaces or quotes.
        name = rest if rest in nodes else exactly(1, rest, "DONE NODE")[0]
        if name in nodes and nodes[name].kind != FINAL:
            nodes[name].done = True
    elif keyword_of(word) == "RETRY":
        name, rest = take_word(rest)
        retries, unless_exit = read_retry(rest)
        if name in nodes:
            nodes[name].retries = retries
            if unless_exit is not None:
                nodes[name].unless_exit = unless_exit
    else:
        cause = f"{shown(word)} does not belong in a rescue file, which has only DONE and RETRY lines"
        raise MistakeError(cause, "mend the line, or submit with --force to run every node")
    return name
