"""Checks a workflow that came from a client or a clerk, either of which may be anything."""

from collections.abc import Callable
from typing import Any

from jobyard.errors import InputError
from jobyard.model.dag import FINAL, JOB, MAX_NODES, SUBDAG, Dag, Node, Script, collector_paused
from jobyard.submit.dag.graph import find_cycle
from jobyard.submit.dag.reading import MAX_NAME
from jobyard.submit.dag.words import MAX_NUMBER


@collector_paused()
def check_dag(dag: Dag) -> None:
    """Raises InputError unless `read_dag` could have made it."""
    _require(_is_text(dag.path) and _is_text(dag.rescue_file or ""), "its path")
    _require(_all(dag.warnings, _is_text), "its warnings")
    _require(
        all(
            _is_text(file) and _is_number(line, 1) and _is_text(text) for file, line, text in dag.descriptions
        ),
        "an inline description",
    )
    _require(len(dag.nodes) <= MAX_NODES, "its number of nodes")
    for number, node in enumerate(dag.nodes):
        if not _is_node(node, len(dag.descriptions)):
            raise _refusal(f"node {number}")
    _require(len({node.name for node in dag.nodes}) == len(dag.nodes), "a name that two nodes have")
    joinable = {number for number, node in enumerate(dag.nodes) if node.kind != FINAL}
    _require(len(joinable) >= len(dag.nodes) - 1, "its second FINAL node")
    _require(all(_is_side(side, joinable) for join in dag.joins for side in join), "a dependency")
    _require(not find_cycle(len(dag.nodes), dag.joins), "a cycle")
    _require(
        type(dag.max_jobs) is dict
        and all(_is_text(key) and _is_number(n, 1) for key, n in dag.max_jobs.items()),
        "a category's limit",
    )
    if status := dag.status_file:
        _require(_is_text(status.path) and _is_number(status.seconds, 0), "its status file")
    if dot := dag.dot_file:
        _require(_is_text(dot.path) and _is_text(dot.header), "its DOT file")


def _require(is_right: bool, what: str) -> None:
    if not is_right:
        raise _refusal(what)


def _refusal(what: str) -> InputError:
    return InputError(f"this workflow is malformed: see {what}\n  submit the DAG file with `jobyard submit`")


def _is_text(value: Any) -> bool:
    if type(value) is not str or "\0" in value:
        return False
    try:
        return value.isascii() or bool(value.encode("utf-8", "surrogateescape"))
    except UnicodeEncodeError:
        return False


def _is_number(value: Any, least: int = -MAX_NUMBER, most: int = MAX_NUMBER) -> bool:
    return type(value) is int and least <= value <= most


def _all(values: Any, is_right: Callable[[Any], bool]) -> bool:
    return type(values) in (list, tuple) and all(map(is_right, values))


def _is_side(nodes: Any, joinable: set[int]) -> bool:
    if type(nodes) is not list or set(map(type, nodes)) != {int}:
        return False
    return len(joinable.intersection(nodes)) == len(nodes)


def _is_node(node: Node, descriptions: int) -> bool:
    return (
        all(map(_is_text, (node.name, node.source, node.file, node.directory)))
        and 0 < len(node.name) <= MAX_NAME
        and _is_number(node.line, 0)
        and node.kind in (JOB, SUBDAG, FINAL)
        and (node.inline is None or (node.kind != SUBDAG and _is_number(node.inline, 0, descriptions - 1)))
        and type(node.noop) is type(node.done) is bool
        and _all(node.vars, lambda variable: _is_text(variable.name) and _is_text(variable.value))
        and (node.pre is None or _is_script(node.pre))
        and (node.post is None or _is_script(node.post))
        and _is_number(node.retries, 0)
        and _is_number(node.priority)
        and (node.category is None or _is_text(node.category))
        and (node.pre_skip is None or _is_number(node.pre_skip))
        and (node.unless_exit is None or _is_number(node.unless_exit))
        and (node.abort_on is None or _is_number(node.abort_on))
        and (node.abort_return is None or _is_number(node.abort_return, 0, 255))
    )


def _is_script(script: Script) -> bool:
    return (
        bool(script.command)
        and _all(script.command, _is_text)
        and (script.defer_status is None or _is_number(script.defer_status))
        and _is_number(script.defer_seconds, 0)
        and all(path is None or _is_text(path) for path in (script.output, script.error))
    )
