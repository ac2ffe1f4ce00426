"""The nodes and dependencies of one DAG file with its includes, which a splice copies."""

import os
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from jobyard.model.dag import FINAL, MAX_NODES, DotFile, Join, Node, StatusFile
from jobyard.submit.dag.reading import BYTES_PER_MENTION, BYTES_PER_NODE, MAX_NAME, LimitError, Reading
from jobyard.submit.dag.words import keyword_of
from jobyard.submit.messages import MistakeError, Place, closest, shown

_RESERVED = frozenset({"PARENT", "CHILD", "ALL_NODES"})
_MOST_TO_GUESS_FROM = 2000
# Several times as fast as dataclasses.replace.
_all_but_name = attrgetter(*list(Node.__dataclass_fields__)[1:])


class Splice(NamedTuple):
    place: Place
    first: list[int]
    """Its nodes without a parent."""
    last: list[int]


@dataclass
class Part:
    reading: Reading
    nodes: list[Node] = field(default_factory=list)
    index: dict[str, int] = field(default_factory=dict)
    own: list[Node] = field(default_factory=list)
    """What ALL_NODES means: neither spliced nodes nor the final one."""
    final: Node | None = None
    splices: dict[str, Splice] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    """Names whose declaration was warned about or was wrong. Lines about them need no message."""
    joins: list[Join] = field(default_factory=list)
    join_places: list[Place] = field(default_factory=list)
    max_jobs: dict[str, tuple[int, Place]] = field(default_factory=dict)
    descriptions: dict[str, int] = field(default_factory=dict)
    status_file: tuple[StatusFile, Place] | None = None
    dot_file: tuple[DotFile, Place] | None = None
    size: int = 0

    def spend(self, size: int) -> None:
        self.size += size
        self.reading.spend(size)

    def check_new_name(self, name: str) -> None:
        if name in self.index or name in self.splices:
            raise MistakeError(
                f"duplicate name {shown(name)}: it is already declared at {self._declaration(name)}",
                "rename one of the two",
            )
        if name.upper() in _RESERVED:
            raise MistakeError(f"{shown(name)} is a keyword, and cannot be a name", "choose another name")
        if len(name) > MAX_NAME:
            raise MistakeError(f"this name has more than {MAX_NAME:,} characters", "shorten it")
        # Bytes that are not UTF-8 are welcome, since names often come from files' names.
        if not name.isprintable() and not all(c.isprintable() or "\udc80" <= c <= "\udcff" for c in name):
            raise MistakeError(f"the name {shown(name)} holds an invisible character", "retype it")

    def _declaration(self, name: str) -> Place:
        if name in self.splices:
            return self.splices[name].place
        node = self.nodes[self.index[name]]
        return Place(node.source, node.line)

    def add(self, node: Node) -> None:
        self.check_new_name(node.name)
        self._make_room(1)
        self.spend(BYTES_PER_NODE + len(node.name) + len(node.source) + len(node.file) + len(node.directory))
        if node.kind == FINAL:
            self._set_final(node)
        else:
            self.own.append(node)
        self.index[node.name] = len(self.nodes)
        self.nodes.append(node)

    def _set_final(self, node: Node) -> None:
        if self.final:
            cause = f"there is already a FINAL node, at {self._declaration(self.final.name)}"
            raise MistakeError(cause, "make one of the two a JOB")
        self.final = node

    def _make_room(self, nodes: int) -> None:
        if len(self.nodes) + nodes > MAX_NODES:
            raise LimitError(f"this makes more than {MAX_NODES:,} nodes", "run parts with SUBDAG EXTERNAL")

    def splice(self, name: str, inner: "Part", directory: str, place: Place) -> None:
        self.check_new_name(name)
        if inner.final:
            cause = f"a splice cannot have a FINAL node, as at {inner._declaration(inner.final.name)}"
            raise MistakeError(cause, "move it to the outermost DAG, or use SUBDAG EXTERNAL")
        start = len(self.nodes)
        self.absorb(inner, f"{name}+", directory)
        children = {child for join in inner.joins for child in join.children}
        parents = {parent for join in inner.joins for parent in join.parents}
        every = range(len(inner.nodes))
        first = [start + index for index in every if index not in children]
        self.splices[name] = Splice(place, first, [start + index for index in every if index not in parents])

    def absorb(self, inner: "Part", prefix: str, directory: str) -> None:
        """Copies the nodes. A category whose name starts with + is the same one in every splice."""
        self._make_room(len(inner.nodes))
        self.spend(inner.size + (len(inner.nodes) + len(inner.max_jobs)) * (2 * len(prefix) + len(directory)))

        def scoped(category: str) -> str:
            return category if category.startswith("+") else prefix + category

        start = len(self.nodes)
        for node in inner.nodes:
            self.check_new_name(prefix + node.name)
        for node in inner.nodes:
            copy = Node(prefix + node.name, *_all_but_name(node))
            if directory:
                copy.directory = os.path.join(directory, node.directory) if node.directory else directory
            if node.category:
                copy.category = scoped(node.category)
            if node.kind == FINAL:
                self._set_final(copy)
            self.index[copy.name] = len(self.nodes)
            self.nodes.append(copy)
        self.joins += (
            Join([start + parent for parent in parents], [start + child for child in children])
            for parents, children in inner.joins
        )
        self.join_places += inner.join_places
        for category, limit in inner.max_jobs.items():
            self.max_jobs.setdefault(scoped(category), limit)

    def depend(self, parents: list[str], children: list[str], place: Place) -> None:
        names = parents + children
        if self.final and self.final.name in names:
            cause = f"the FINAL node {shown(self.final.name)} cannot have parents or children"
            raise MistakeError(cause, "take it off this line: it always runs last")
        try:
            join = Join(self._ends(parents, as_parents=True), self._ends(children, as_parents=False))
        except KeyError:
            self._refuse([name for name in names if name not in self.index and name not in self.splices])
        else:
            self.spend(BYTES_PER_MENTION * (len(join.parents) + len(join.children)))
            self.joins.append(join)
            self.join_places.append(place)

    def _refuse(self, unknown: list[str]) -> None:
        if undeclared := [name for name in unknown if name not in self.left_out]:
            raise self.unknown(list(dict.fromkeys(undeclared)))
        if not self.reading.errors:
            cause = f"{shown(unknown[0])} is a kind of node that has no parents or children"
            raise MistakeError(cause, "take it off this line, or make it a JOB")

    def _ends(self, names: list[str], *, as_parents: bool) -> list[int]:
        if len(names) == 1 and names[0] in self.index:
            return [self.index[names[0]]]
        found = []
        for name in dict.fromkeys(names):
            if name in self.index:
                found.append(self.index[name])
            elif ends := self.splices[name].last if as_parents else self.splices[name].first:
                found += ends
            else:
                cause = f"the splice {shown(name)} has no node to start or end with"
                raise MistakeError(cause, "give it one, such as `JOB none none.sub NOOP`")
        return list(dict.fromkeys(found))

    def named(self, name: str) -> list[Node]:
        """The nodes that a setting is for."""
        if name in self.index:
            return [self.nodes[self.index[name]]]
        if keyword_of(name) == "ALL_NODES":
            return self.own
        if name in self.left_out:
            return []
        if name in self.splices:
            cause = f"{shown(name)} is a splice, which only PARENT and CHILD can name"
            raise MistakeError(cause, f"name one of its nodes as {name}+NODE, or use SUBDAG EXTERNAL")
        raise self.unknown([name])

    def unknown(self, names: list[str]) -> MistakeError:
        listed = ", ".join(map(shown, names[:5])) + (f" and {len(names) - 5:,} more" if names[5:] else "")
        return MistakeError(f"unknown node{'s' if names[1:] else ''} {listed}", self._advice(names[0]))

    def _advice(self, name: str) -> str:
        known = {other.lower(): other for other in (*self.splices, *self.index)}
        if name.lower() in known:
            return f"did you mean {shown(known[name.lower()])}? Case matters in names"
        if "," in name or ";" in name:
            return "separate names with spaces only"
        if keyword_of(name) in _RESERVED:
            return "write `PARENT NAME... CHILD NAME...`, with each keyword once and without ALL_NODES"
        if len(known) <= _MOST_TO_GUESS_FROM and (guess := closest(name, known)):
            return f"did you mean {shown(known[guess])}?"
        return "declare it with a JOB line, or correct the name"
