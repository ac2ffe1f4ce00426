"""Reads a node's submit description, with its VARS and the macros that a workflow supplies."""

import os
from collections.abc import Callable, Mapping

from jobyard.model.dag import Description, Node, NodeRun, Variable
from jobyard.submit import review, slips
from jobyard.submit.conditions import Conditionals
from jobyard.submit.dag.reading import read_lines
from jobyard.submit.definitions import Context, built_in_constants, key_of
from jobyard.submit.lines import Lines
from jobyard.submit.messages import MistakeError, Place
from jobyard.submit.parser import Parser
from jobyard.submit.reader import Builder
from jobyard.submit.sources import Site, real_path
from jobyard.submit.submission import Submission
from jobyard.submit.templates import refers_to

_MOST_PARENT_CHARACTERS = 2000


def read_node_jobs(
    node: Node,
    run: NodeRun,
    *,
    description: Description | None,
    cwd: str,
    environ: Mapping[str, str],
    new_cluster_id: Callable[[], int],
    map_location: Callable[[str], str] = str,
    engine_kind: str = "local",
) -> Submission:
    """`cwd` is the workflow's directory, and `description` the node's inline one. Raises InputError."""
    directory = os.path.abspath(cwd)
    if node.directory:
        directory = real_path(directory, node.directory)
    path = description.file if description else os.path.join(node.directory, node.file)
    context = Context(
        Site(directory, environ, map_location), built_in_constants(node.file or path), engine_kind
    )
    declared = Place(node.source, node.line)
    parents = ",".join(run.parents)
    if len(parents) > _MOST_PARENT_CHARACTERS:
        parents = ""
    parser = _NodeParser(context, node, description.line - 1 if description else 0)
    try:
        lines = description.text.split("\n") if description else read_lines(directory, node.file)
        parser.prepend(_macros(node, run, parents))
        end = parser.read(path, lines)
        if not parser.queues:
            parser.queue("", None, declared if description else end)
    except MistakeError as mistake:
        raise declared.error(mistake.cause, mistake.advice) from None
    clusters = Builder(parser.queues, context, new_cluster_id).build()
    review.review_definitions(parser.queues, parser.definitions, context)
    attributes = {
        "DAGManJobId": run.workflow,
        "DAGNodeName": node.name,
        "DAGParentNodeNames": parents,
        "DAGManNodeRetry": run.retry,
        "SubmitEventNotes": f"DAG Node: {node.name}",
    }
    ours = set(map(str.lower, attributes))
    for cluster in clusters:
        cluster.ad = {name: value for name, value in cluster.ad.items() if name.lower() not in ours}
        cluster.varying = {name: each for name, each in cluster.varying.items() if name.lower() not in ours}
        cluster.ad |= attributes
        if node.priority and not any(map(_sets_priority, (queue.definitions for queue in parser.queues))):
            cluster.ad["JobPrio"] = node.priority
    return Submission(clusters, context.warnings.texts())


def _sets_priority(definitions: Mapping[str, object]) -> bool:
    return any(key in definitions for key in ("priority", "prio", "jobprio", "my.jobprio"))


def _macros(node: Node, run: NodeRun, parents: str) -> dict[str, object]:
    return {
        "JOB": node.name,
        "NODE_NAME": node.name,
        "DAG_NODE_NAME": node.name,
        "RETRY": run.retry,
        "DAG_STATUS": run.dag_status,
        "FAILED_COUNT": run.failed_nodes,
        "DAG_PARENT_NAMES": parents,
        "DAGManJobId": run.workflow,
    }


class _NodeParser(Parser):
    def __init__(self, context: Context, node: Node, lines_before: int) -> None:
        super().__init__(context)
        self._node = node
        self._declared = Place(node.source, node.line)
        self._lines_before = lines_before

    def prepend(self, macros: Mapping[str, object]) -> None:
        for name, value in macros.items():
            self._define(name, str(value).replace("$", "$(DOLLAR)"), self._declared)
            self.definitions[key_of(name)].used = True
        self._define_all([variable for variable in self._node.vars if not variable.append])

    def _define_all(self, variables: list[Variable]) -> None:
        for name, value, _ in variables:
            self._define(name, value, self._declared)
            if not refers_to(value, key := key_of(name)):
                self.definitions[key].text = value  # with the spaces at its ends, which its quotes protect

    def queue(self, statement: str, inline: list[str] | None, place: Place) -> None:
        # Each queue statement gets them afresh, since one may build on the file's value.
        from_file = self.definitions
        self.definitions = dict(from_file)
        appended = [variable for variable in self._node.vars if variable.append]
        self._define_all(appended)
        for variable in appended:
            if replaced := from_file.get(key_of(variable.name)):
                replaced.used = True
        super().queue(statement, inline, place)
        self.definitions = from_file

    def _statement(self, line: str, place: Place, lines: Lines, conditionals: Conditionals) -> None:
        """Counts an inline description's lines as the DAG file does."""
        if not self._including:
            place = Place(place.file, (place.line or 0) + self._lines_before)
        try:
            super()._statement(line, place, lines, conditionals)
        except MistakeError as mistake:
            raise place.error(*slips.explain(mistake, line)) from None
