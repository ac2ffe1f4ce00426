"""The keywords that are not acted on, and words that are no keyword at all."""

import re

from jobyard.submit.dag.part import Part
from jobyard.submit.dag.words import keyword_of
from jobyard.submit.messages import MAX_WARNINGS, MistakeError, Place, closest, shown

SUPPORTED = (
    *(
        "JOB",
        "NODE",
        "FINAL",
        "SUBDAG",
        "SPLICE",
        "INCLUDE",
        "SUBMIT-DESCRIPTION",
        "PARENT",
        "VARS",
        "SCRIPT",
    ),
    *(
        "PRE_SKIP",
        "RETRY",
        "ABORT-DAG-ON",
        "PRIORITY",
        "CATEGORY",
        "MAXJOBS",
        "DONE",
        "NODE_STATUS_FILE",
        "DOT",
    ),
)
_PINS = "the order that it asks for is not kept; write it with PARENT and CHILD"
_NOT_RUN = "this node will not run; submit its job by itself"
UNSUPPORTED = {
    "CONFIG": "DAGMan's settings do not apply; limit the jobs with MAXJOBS",
    "CONNECT": _PINS,
    "ENV": "set variables before you submit: the workflow keeps that whole environment",
    "JOBSTATE_LOG": "`jobyard events` has the history of each node's jobs",
    "PIN_IN": _PINS,
    "PIN_OUT": _PINS,
    "PROVISIONER": _NOT_RUN,
    "SAVE_POINT_FILE": "`jobyard retry` runs a workflow again from any node",
    "SERVICE": _NOT_RUN,
    "SET_JOB_ATTR": "`jobyard edit` sets attributes of the workflow's job",
    "TOLERANCE": "a node fails when any of its jobs does; a POST script can decide otherwise",
}
KNOWN = frozenset(map(keyword_of, (*SUPPORTED, *UNSUPPORTED, "REJECT", "WEAK")))

_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,99}")
_SPELLINGS = {keyword.lower(): keyword for keyword in SUPPORTED}


def pass_over(part: Part, word: str, rest: str, place: Place) -> None:
    """Warns of a keyword. What is likelier a slip is refused: without its line, the order might be wrong."""
    keyword, warnings = keyword_of(word), part.reading.warnings
    if keyword in UNSUPPORTED:
        warnings.add(place, f"{keyword} is not supported, and has no effect", UNSUPPORTED[keyword])
        return
    cause = f"{shown(word)} is not a DAG keyword"
    if keyword == "CHILD" or word in part.index or word in part.splices:
        raise MistakeError(cause, "end the line before with \\ to continue it")
    if rest.startswith("=") or "=" in word or keyword == "QUEUE":
        raise MistakeError(cause, "submit commands go in a submit file, or between `JOB NAME {` and `}`")
    if keyword in ("PRE", "POST"):
        raise MistakeError(cause, f"did you mean SCRIPT {keyword}?")
    if not _WORD.fullmatch(word):
        is_rich = word.startswith("{\\rtf")
        raise MistakeError(
            cause, "save it as plain text" if is_rich else "retype it, or start a comment with #"
        )
    if "CHILD" in rest.upper().split():
        raise MistakeError(cause, "did you mean PARENT?")
    if keyword not in part.reading.strange_words and (guess := _meant(word.lower())):
        raise MistakeError(cause, f"did you mean {_SPELLINGS[guess]}?")
    part.reading.strange_words.add(keyword)
    if not part.nodes or len(part.reading.strange_words) > MAX_WARNINGS:
        raise MistakeError(cause, "a DAG file has lines such as `JOB NAME FILE`")
    warnings.add(place, f"{cause}, so its line has no effect", "remove it, or start a comment with #")


def _meant(word: str) -> str | None:
    return "retry" if word == "retries" else closest(word, _SPELLINGS)
