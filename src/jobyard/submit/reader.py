"""From a submit file to its clusters."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from jobyard.model.submission import ClusterSpec
from jobyard.submit import review
from jobyard.submit.batch import Batch
from jobyard.submit.commands import SPELLINGS
from jobyard.submit.definitions import Context, built_in_constants
from jobyard.submit.disk import Disk
from jobyard.submit.limits import Budget
from jobyard.submit.messages import MistakeError, Place, Warnings
from jobyard.submit.parser import Parser
from jobyard.submit.queue import Queue
from jobyard.submit.review_outputs import review_outputs
from jobyard.submit.review_policy import review_policy
from jobyard.submit.rules import make_attributes
from jobyard.submit.sources import Site, split_lines
from jobyard.submit.submission import Part, Submission, merge

_REHEARSED_JOBS = 1000


def _unmapped(location: str) -> str:
    return location


def read_submit_file(
    path: str,
    *,
    assignments: Sequence[str] = (),
    cwd: str,
    environ: Mapping[str, str],
    new_cluster_id: Callable[[], int],
    map_location: Callable[[str], str] = _unmapped,
    text: bytes | None = None,
    engine_kind: str = "local",
) -> Submission:
    """Raises InputError, naming the file and line, for anything that is wrong.

    `text` stands in for the contents of `path`. `assignments` are NAME=VALUE words, which outrank the file.
    `map_location` turns a path or URL written for another site into a local one. `engine_kind` decides
    which commands are warned about as having no effect.
    """
    context = Context(
        Site(os.path.abspath(cwd), environ, map_location), built_in_constants(path), engine_kind
    )
    try:
        lines = context.site.read(path) if text is None else split_lines(text, path)
    except MistakeError as mistake:
        raise Place(path).error(mistake.cause, mistake.advice) from None
    parser = Parser(context)
    for word in assignments:
        parser.assign_from_command_line(word)
    end = parser.read(path, lines)
    if not parser.queues:
        context.warnings.add(
            end, "there is no queue statement, so one job is queued", "end the file with `queue`"
        )
        parser.queue("", None, end)
    clusters = Builder(parser.queues, context, new_cluster_id).build()
    review.review_definitions(parser.queues, parser.definitions, context)
    return Submission(clusters, context.warnings.texts())


class Builder:
    """Reserves cluster ids as late as it can, because a reserved id is never given back."""

    def __init__(self, queues: list[Queue], context: Context, new_cluster_id: Callable[[], int]) -> None:
        self._groups = _group_by_executable([queue for queue in queues if queue.jobs])
        self._context = context
        self._new_cluster_id = new_cluster_id
        self._ids: list[int] = []

    def build(self) -> list[ClusterSpec]:
        clusters = [
            self._cluster(group, partial(self._id_for_macro, index), self._context)
            for index, group in enumerate(self._groups)
        ]
        for index, cluster in enumerate(clusters):
            cluster.id = self._id(index)
        return clusters

    def _id(self, index: int) -> int:
        while len(self._ids) <= index:
            self._ids.append(self._new_cluster_id())
        return self._ids[index]

    def _id_for_macro(self, index: int) -> int:
        if not self._ids:
            self._rehearse()
        return self._id(index)

    def _rehearse(self) -> None:
        """`$(Cluster)` needs an id before the work is done, so the first jobs are tried with a stand-in."""
        context = replace(self._context, warnings=Warnings(), budget=Budget(), disk=Disk(), undefined={})
        for group in self._groups:
            self._cluster([_first_jobs(queue) for queue in group], lambda: 1, context)

    def _cluster(self, queues: list[Queue], cluster_id: Callable[[], int], context: Context) -> ClusterSpec:
        parts: list[Part] = []
        first_proc = 0
        try:
            for queue in queues:
                batch = Batch(queue, first_proc, cluster_id, context)
                make_attributes(batch)
                review.review_variables(batch)
                review_policy(batch)
                review_outputs(batch)
                parts.append((queue.jobs, batch.attributes))
                first_proc += queue.jobs
            return merge(parts, context.budget)
        except MistakeError as mistake:
            raise queue.place.error(mistake.cause, mistake.advice) from None


def _group_by_executable(queues: list[Queue]) -> list[list[Queue]]:
    """As in HTCondor, a queue statement that follows a change of executable starts a new cluster."""
    return [list(group) for _, group in groupby(queues, _executable)]


def _executable(queue: Queue) -> str | None:
    given = (queue.definitions[key].text for key in SPELLINGS["executable"] if key in queue.definitions)
    return next(given, None)


def _first_jobs(queue: Queue) -> Queue:
    rows = queue.rows[:_REHEARSED_JOBS]
    variables = {key: column[: len(rows)] for key, column in queue.variables.items()}
    return queue._replace(
        rows=rows, variables=variables, repeats=min(queue.repeats, _REHEARSED_JOBS // len(rows))
    )
