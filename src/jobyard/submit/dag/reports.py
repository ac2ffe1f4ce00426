"""The texts of NODE_STATUS_FILE and DOT, laid out as DAGMan's are."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from jobyard.model import dag
from jobyard.model.dag import Join, NodeStatus

_STATUS_NAMES = ("NOT_READY", "READY", "PRERUN", "SUBMITTED", "POSTRUN", "DONE", "ERROR", "FUTILE")
_COUNTED = {
    "Done": dag.DONE,
    "Pre": dag.PRE_RUNNING,
    "Queued": dag.SUBMITTED,
    "Post": dag.POST_RUNNING,
    "Ready": dag.READY,
    "Unready": dag.NOT_READY,
    "Futile": dag.FUTILE,
    "Failed": dag.ERROR,
}
_USUAL_NOTES = {dag.DONE: "success", dag.ERROR: "failed"}
_ESCAPES = {code: f"\\{code:03o}" for code in (*range(1, 32), 127)} | {0: "", 34: '\\"', 92: "\\\\"}

_IDLE_LOOK = "ellipse", "I", ""
_LOOKS = {
    dag.PRE_RUNNING: ("ellipse", "Pre", " style=dotted"),
    dag.SUBMITTED: ("ellipse", "R", " peripheries=2"),
    dag.POST_RUNNING: ("ellipse", "Post", " style=dotted"),
    dag.DONE: ("ellipse", "Done", " style=bold"),
    dag.ERROR: ("box", "E", ""),
}
_MOST_ARROWS = 100  # for one join; beyond that they meet in a point


def status_text(
    dag_path: str, nodes: Sequence[NodeStatus], *, status: int, note: str = "", now: int, next_update: int = 0
) -> str:
    """`status` is SUBMITTED, DONE or ERROR, and `note` a word for why. `next_update` is 0 in the last one."""
    counts = Counter(node.status for node in nodes)
    remark = f"STATUS_{_STATUS_NAMES[status]} ({note or _USUAL_NOTES.get(status, '')})".replace("*/", "* /")
    head = [
        'Type = "DagStatus";',
        f"DagFiles = {{\n    {_string(dag_path)}\n  }};",
        _moment("Timestamp", now),
        f"DagStatus = {status}; /* {_string(remark)} */",
        f"NodesTotal = {len(nodes)};",
        *(f"Nodes{name} = {counts[state]};" for name, state in _COUNTED.items()),
        f"JobProcsHeld = {sum(node.held_jobs for node in nodes)};",
        f"JobProcsIdle = {sum(node.idle_jobs + node.held_jobs for node in nodes)}; /* includes held */",
    ]
    end = ['Type = "StatusEnd";', _moment("EndTime", now), _moment("NextUpdate", next_update)]
    return "".join([_ad(head), *map(_node_ad, nodes), _ad(end)])


def _node_ad(node: NodeStatus) -> str:
    return _ad(
        [
            'Type = "NodeStatus";',
            f"Node = {_string(node.name)};",
            f'NodeStatus = {node.status}; /* "STATUS_{_STATUS_NAMES[node.status]}" */',
            f"StatusDetails = {_string(node.details)};",
            f"RetryCount = {node.retries};",
            f"JobProcsQueued = {node.queued_jobs};",
            f"JobProcsHeld = {node.held_jobs};",
        ]
    )


def _ad(lines: list[str]) -> str:
    return "[\n  " + "\n  ".join(lines) + "\n]\n"


def _string(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def _moment(name: str, seconds: int) -> str:
    return f'{name} = {seconds}; /* "{time.ctime(seconds) if seconds else "none"}" */'


def dot_text(nodes: Sequence[NodeStatus], joins: Sequence[Join], *, header: str = "", now: int) -> str:
    names = [node.name.replace("\\", "\\\\").replace('"', '\\"') for node in nodes]
    lines = ["digraph DAG {", f'    label="DAGMan Job status at {time.ctime(now)}";', ""]
    if header:
        lines += [header.rstrip("\n"), ""]
    for name, node in zip(names, nodes, strict=True):
        shape, mark, style = _LOOKS.get(node.status, _IDLE_LOOK)
        lines.append(f'    "{name}" [shape={shape} label="{name} ({mark})"{style}];')
    return "\n".join([*lines, "", *dict.fromkeys(_arrows(names, joins)), "}", ""])


def _arrows(names: list[str], joins: Sequence[Join]) -> Iterator[str]:
    for number, join in enumerate(joins):
        parents, children = [names[node] for node in join.parents], [names[node] for node in join.children]
        if len(parents) * len(children) > max(_MOST_ARROWS, len(parents) + len(children)):
            point = f"_condor_join_node{number}"
            yield f'    "{point}" [shape=point];'
            yield from (f'    "{parent}" -> "{point}";' for parent in parents)
            parents = [point]
        yield from (f'    "{parent}" -> "{child}";' for parent in parents for child in children)
