"""Reads a DAG on the user's side, so that its mistakes are told by line before anything is queued."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from jobyard.clerk.workflows import check_one_cluster, dag_text, with_assignments
from jobyard.errors import InputError
from jobyard.host import as_native
from jobyard.model import workflow
from jobyard.model.dag import SUBDAG, Dag, NodeRun
from jobyard.model.submission import ClusterSpec
from jobyard.submit import Submission
from jobyard.submit.dag import (
    Rescue,
    apply_rescue,
    find_rescue,
    read_dag,
    read_node_jobs,
    real_path,
    rescue_notes,
)
from jobyard.yard import Yard

from .command import as_text, current_umask, working_directory
from .submitting import assignment_words, config_for_submitting, engine_kind

if TYPE_CHECKING:
    from .command import Text

_ASSIGNMENT = re.compile(r"\s*\+?[A-Za-z_][\w.]*\s*=[^\n\0]*")
_MOST_UNREAD_TOLD = 5
_MOST_PARENTS_NAMED = 200


class DagFile:
    def __init__(
        self,
        file: Text,
        assignments: Mapping[str, object] | Sequence[str] = (),
        others: Sequence[Text] = (),
        rescue: bool | int = True,
        use_dag_dir: bool = False,
    ) -> None:
        self._paths = [as_text(path) for path in (file, *others)]
        self._cwd = as_text(working_directory(None))
        self._environ = {as_text(name): as_text(value) for name, value in os.environ.items() if name}
        self._assignments = assignment_words(assignments)
        self._follows_rescue = rescue is not False
        for word in self._assignments:
            if not _ASSIGNMENT.fullmatch(word):
                raise InputError(
                    f"{word[:80]!r} is not NAME=VALUE\n  give one DAG file, and then any settings"
                )
        self.dag = read_dag(self._paths[0], cwd=self._cwd, use_dag_dir=use_dag_dir, others=self._paths[1:])
        self._rescue: Rescue | None = None
        if self._follows_rescue and (path := self._rescue_file(None if rescue is True else rescue)):
            found = apply_rescue(self.dag, path, cwd=self._cwd)
            self._rescue = found if rescue is True else found._replace(written=None)
        self._directory = self._cwd
        if use_dag_dir and not others and (directory := os.path.dirname(self._paths[0])):
            self._start_from(directory)

    def _start_from(self, directory: str) -> None:
        """Makes it the same workflow as one that is submitted from there."""
        dag, prefix = self.dag, os.path.join(directory, "")
        self._directory, dag.path = real_path(self._cwd, directory), os.path.basename(dag.path)
        for node in dag.nodes:
            node.directory = "" if node.directory == directory else node.directory.removeprefix(prefix)
        if dag.status_file:
            dag.status_file = dag.status_file._replace(path=os.path.join(self._cwd, dag.status_file.path))
        if dag.dot_file:
            dag.dot_file = dag.dot_file._replace(path=os.path.join(self._cwd, dag.dot_file.path))

    def _rescue_file(self, number: int | None = None) -> str | None:
        return find_rescue(self._paths[0], cwd=self._cwd, number=number, multiple=len(self._paths) > 1)

    def warnings(self) -> list[str]:
        return self.dag.warnings

    def warnings_without_manager(self) -> list[str]:
        """Only a manager knows whether a later run outranks the rescue file."""
        return [*rescue_notes(self.dag), *self.dag.warnings]

    def request(self) -> dict[str, Any]:
        real_paths = (os.path.realpath(as_native(os.path.join(self._cwd, path))) for path in self._paths)
        return {
            "dag": dag_text(self.dag, self._rescue),
            "files": [as_text(path) for path in real_paths],
            "cwd": self._directory,
            "environment": self._environ,
            "umask": current_umask(),
            "assignments": self._assignments,
        }

    def retire_rescue_files(self) -> None:
        """As DAGMan does when it starts afresh. Otherwise the next submission would follow a stale one."""
        with contextlib.suppress(OSError):
            while path := self._rescue_file():
                name = as_native(os.path.join(self._cwd, path))
                os.replace(name, name + ".old")

    def rehearse(
        self,
        yard: Yard,
        engine: str | None,
        warn: Callable[[str], None],
        name: str | None = None,
        priority: int = 0,
    ) -> Iterator[Submission]:
        """The workflow as cluster 1, and then the jobs of each node whose file can be read already."""
        config, ids, unread = config_for_submitting(yard), itertools.count(1), itertools.count(1)
        map_location = config.map_location if config.locations else str
        name = name or f"{os.path.basename(self.dag.path)}+1"
        told: set[str] = set()

        def tell(warnings: list[str]) -> None:
            for warning in warnings:
                if warning not in told:  # many nodes may share a file
                    told.add(warning)
                    warn(warning)

        def of_dag(dag: Dag, cwd: str, ad: dict[str, Any], outer: tuple[str, ...]) -> Iterator[Submission]:
            own_id, path = next(ids), os.path.normpath(os.path.join(cwd, dag.path))
            ad |= {"JobUniverse": 7, "Cmd": path, "Iwd": cwd, "JobBatchName": name, workflow.FILE: path}
            ad |= {"DAG_NodesTotal": len(dag.nodes), "DAG_NodesDone": sum(node.done for node in dag.nodes)}
            tell(dag.warnings if outer else self.warnings_without_manager())
            yield Submission([ClusterSpec(1, ad, id=own_id)], [])
            for node, parents in zip(dag.nodes, _parent_names(dag), strict=True):
                if node.done or node.noop:
                    continue
                node = replace(node, priority=node.priority + ad["JobPrio"])
                try:
                    if node.kind == SUBDAG:
                        directory = os.path.join(cwd, node.directory)
                        inner = self._subdag(node.file, directory, (*outer, path))
                        names = {"DAGManJobId": own_id, "DAGNodeName": node.name, "JobPrio": node.priority}
                        yield from of_dag(inner, directory, names, (*outer, path))
                        continue
                    jobs = read_node_jobs(
                        with_assignments(node, self._assignments),
                        NodeRun(own_id, parents=parents, total_nodes=len(dag.nodes)),
                        description=None if node.inline is None else dag.descriptions[node.inline],
                        cwd=cwd,
                        environ=self._environ,
                        new_cluster_id=ids.__next__,
                        map_location=map_location,
                        engine_kind=engine_kind(config, engine),
                    )
                    check_one_cluster(node, len(jobs.clusters))
                except InputError as error:
                    if (count := next(unread)) <= _MOST_UNREAD_TOLD:
                        warn(f"node {node.name} would fail if it started now: {error}")
                    elif count == _MOST_UNREAD_TOLD + 1:
                        warn("more nodes would fail if they started now, and are left out too")
                    continue
                defaults = {"JobBatchName": name, "JobUmask": current_umask()}
                tell(jobs.warnings)
                yield Submission([replace(each, ad=defaults | each.ad) for each in jobs.clusters], [])

        return of_dag(self.dag, self._directory, {"JobPrio": priority}, ())

    def _subdag(self, file: str, directory: str, outer: tuple[str, ...]) -> Dag:
        if os.path.normpath(os.path.join(directory, file)) in outer or len(outer) > workflow.MOST_NESTED:
            raise InputError(f"{file} is a sub-DAG of itself, or is nested over {workflow.MOST_NESTED} deep")
        dag = read_dag(file, cwd=directory)
        if self._follows_rescue and (rescue := find_rescue(file, cwd=directory)):
            apply_rescue(dag, rescue, cwd=directory)
        return dag


def _parent_names(dag: Dag) -> Iterator[tuple[str, ...]]:
    """For each node, or none where they are very many."""
    above: list[list[list[int]]] = [[] for _ in dag.nodes]
    for parents, children in dag.joins:
        for child in children:
            above[child].append(parents)
    for lists in above:
        are_few = sum(map(len, lists)) <= _MOST_PARENTS_NAMED
        yield tuple(dag.nodes[parent].name for parent in sorted(set().union(*lists))) if are_few else ()
