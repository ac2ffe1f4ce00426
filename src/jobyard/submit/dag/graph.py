"""Questions about the dependencies, each answered in time that grows with the joins and not the pairs."""

from collections.abc import Sequence

from jobyard.model.dag import Join, Node
from jobyard.submit.messages import Place, Warnings, shown


def find_cycle(nodes: int, joins: Sequence[Join]) -> list[tuple[int, int]]:
    """The nodes of one cycle in order, each with the join that leads from it to the next. Empty if none."""
    blocked = _blocked_joins(nodes, joins)
    if not blocked:
        return []
    blocker = {child: index for index in reversed(blocked) for child in joins[index].children}
    # A blocked join has a blocked parent, so a walk from child to parent must come round.
    walk: dict[int, int] = {}
    join = blocked[0]
    while join not in walk:
        walk[join] = next(parent for parent in joins[join].parents if parent in blocker)
        join = blocker[walk[join]]
    steps = [(node, index) for index, node in walk.items()]
    return steps[list(walk).index(join) :][::-1]


def _blocked_joins(nodes: int, joins: Sequence[Join]) -> list[int]:
    """Those whose parents could never all finish."""
    feeds: list[list[int]] = [[] for _ in range(nodes)]
    awaited = [0] * nodes
    for index, (parents, children) in enumerate(joins):
        for parent in parents:
            feeds[parent].append(index)
        for child in children:
            awaited[child] += 1
    unfinished = [len(join.parents) for join in joins]
    ready = [node for node, count in enumerate(awaited) if not count]
    while ready:
        for index in feeds[ready.pop()]:
            unfinished[index] -= 1
            if not unfinished[index]:
                for child in joins[index].children:
                    awaited[child] -= 1
                    if not awaited[child]:
                        ready.append(child)
    return [index for index, count in enumerate(unfinished) if count]


def warn_of_early_done(nodes: Sequence[Node], joins: Sequence[Join], warnings: Warnings) -> None:
    if not any(node.done for node in nodes):
        return
    for parents, children in joins:
        child = next((nodes[index] for index in children if nodes[index].done), None)
        if child and (parent := next((nodes[index] for index in parents if not nodes[index].done), None)):
            cause = (
                f"{shown(child.name)} is done, so it will not run again after its parent {shown(parent.name)}"
            )
            warnings.add(Place(child.source, child.line), cause, "mark both as done, or neither")
            return
