"""From DAG files to a workflow."""

import os
import re
from collections.abc import Sequence

from jobyard.model.dag import Dag, collector_paused
from jobyard.submit.dag import graph, keywords
from jobyard.submit.dag.parser import Parts, read_part
from jobyard.submit.dag.part import Part
from jobyard.submit.dag.reading import Reading
from jobyard.submit.dag.words import Statements, keyword_of
from jobyard.submit.messages import MistakeError, Place, shown
from jobyard.submit.sources import split_lines

_SNIFFED_BYTES = 64 * 1024
_NAMED_IN_A_CYCLE = 12
# These start with a word that is a DAG's keyword too, as does `priority = 5`.
_SUBMIT_STATEMENT = re.compile(r"\S+\s*@?=|include\b[\w\s]*:|priority\s+\S+$", re.IGNORECASE)


def is_dag_file(path: str, cwd: str) -> bool:
    """By its name or else by its first statement, since programs also write DAGs as NAME.submit."""
    if path.lower().endswith(".dag"):
        return True
    try:
        # A look into a pipe would use up its text.
        if not os.path.isfile(full_path := os.path.join(cwd, path)):
            return False
        with open(full_path, "rb") as file:
            lines = split_lines(file.read(_SNIFFED_BYTES), path)
    except (OSError, MistakeError):
        return False
    first = next(iter(Statements(lines)), (0, ""))[1]
    return not _SUBMIT_STATEMENT.match(first) and keyword_of("".join(first.split()[:1])) in keywords.KNOWN


@collector_paused()
def read_dag(
    path: str, *, cwd: str, text: bytes | None = None, use_dag_dir: bool = False, others: Sequence[str] = ()
) -> Dag:
    """Raises InputError, naming each file and line, for anything that is wrong.

    `text` stands in for the contents of `path`. With `use_dag_dir`, the names in a file start from its own
    directory. `others` are more files for the same workflow, whose nodes are then called 0.NAME, 1.NAME, ...
    """
    reading, paths = Reading(cwd), [path, *others]
    spliced: Parts = {}
    whole = Part(reading)
    for number, each in enumerate(paths):
        directory = os.path.dirname(each) if use_dag_dir else ""
        try:
            part = read_part(reading, each, directory, spliced, None if number else text)
            if others or directory:
                whole.absorb(part, f"{number}." if others else "", directory)
                whole.status_file = whole.status_file or part.status_file
                whole.dot_file = whole.dot_file or part.dot_file
            else:
                whole = part
        except MistakeError as mistake:
            reading.report(Place(each), mistake)
    _report_cycle(whole)
    if reading.errors:
        raise reading.refusal()
    _review(whole, path)
    return Dag(
        path,
        whole.nodes,
        whole.joins,
        reading.descriptions,
        {category: limit for category, (limit, _) in whole.max_jobs.items()},
        whole.status_file[0] if whole.status_file else None,
        whole.dot_file[0] if whole.dot_file else None,
        warnings=reading.warnings.texts(),
    )


def _report_cycle(part: Part) -> None:
    cycle = graph.find_cycle(len(part.nodes), part.joins)
    if not cycle:
        return
    # The line that was written last is the likeliest mistake, so the cycle is told to end with it.
    last = max(range(len(cycle)), key=lambda step: cycle[step][1])
    cycle = cycle[last + 1 :] + cycle[: last + 1]
    names = [part.nodes[node].name for node, _ in cycle]
    places = [str(part.join_places[join]) for _, join in cycle]
    route = " -> ".join(_abridged([*names, names[0]]))
    lines = ", ".join(_abridged(list(dict.fromkeys(places))))
    mistake = MistakeError(
        f"these nodes form a cycle: {route}", f"remove one of its dependencies, at {lines}"
    )
    part.reading.report(part.join_places[cycle[-1][1]], mistake)


def _abridged(texts: list[str]) -> list[str]:
    half = _NAMED_IN_A_CYCLE // 2
    if len(texts) <= _NAMED_IN_A_CYCLE + 1:
        return texts
    return [*texts[:half], f"({len(texts) - 2 * half:,} more)", *texts[-half:]]


def _review(part: Part, path: str) -> None:
    warnings = part.reading.warnings
    if not part.nodes:
        warnings.add(Place(path), "this DAG has no nodes, so nothing will run", "add a line `JOB NAME FILE`")
    used = {node.category for node in part.nodes}
    for category, (_, place) in part.max_jobs.items():
        if category not in used:
            cause = f"no node is in the category {shown(category)}, so this MAXJOBS limits nothing"
            warnings.add(place, cause, "add `CATEGORY NODE NAME` lines; case matters in the name")
    graph.warn_of_early_done(part.nodes, part.joins, warnings)
