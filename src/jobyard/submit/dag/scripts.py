"""SCRIPT lines, and the macros among a script's arguments."""

import re
from collections.abc import Callable

from jobyard.errors import InputError
from jobyard.model.dag import Node, NodeResult, NodeRun, Script
from jobyard.submit.dag.words import keyword_of, misfit, number, take_word
from jobyard.submit.limits import MAX_VALUE
from jobyard.submit.messages import Place, Warnings, shown

_FORM = "SCRIPT [DEFER STATUS SECONDS] [DEBUG FILE STDOUT|STDERR|ALL] PRE|POST NODE PROGRAM [ARGUMENT...]"
_STREAMS = {"STDOUT": (True, False), "STDERR": (False, True), "ALL": (True, True)}

_MACROS: dict[str, Callable[[Node, NodeRun], object]] = {
    "$JOB": lambda node, run: node.name,
    "$NODE": lambda node, run: node.name,
    "$RETRY": lambda node, run: run.retry,
    "$MAX_RETRIES": lambda node, run: node.retries,
    "$DAGID": lambda node, run: run.workflow,
    "$DAG_STATUS": lambda node, run: run.dag_status,
    "$NODE_COUNT": lambda node, run: run.total_nodes,
    "$QUEUED_COUNT": lambda node, run: run.queued_nodes,
    "$DONE_COUNT": lambda node, run: run.done_nodes,
    "$FAILED_COUNT": lambda node, run: run.failed_nodes,
    "$FUTILE_COUNT": lambda node, run: run.futile_nodes,
}
_POST_MACROS: dict[str, Callable[[NodeResult], object]] = {
    "$RETURN": lambda result: result.returned,
    "$SUCCESS": lambda result: result.returned == 0,
    "$JOBID": lambda result: "-1.-1" if result.cluster is None else f"{result.cluster}.{result.jobs - 1}",
    "$CLUSTERID": lambda result: -1 if result.cluster is None else result.cluster,
    "$JOB_COUNT": lambda result: result.jobs,
    "$JOB_ABORT_COUNT": lambda result: result.removed_jobs,
    "$PRE_SCRIPT_RETURN": lambda result: -1 if result.pre_returned is None else result.pre_returned,
    "$EXIT_CODES": lambda result: ",".join(str(code) for code, _ in sorted(result.exit_codes)),
    "$EXIT_CODE_COUNTS": lambda result: ",".join(f"{code}:{n}" for code, n in sorted(result.exit_codes)),
    "$EXIT_CODE_LIST": lambda result: ",".join(
        str(code) for code, jobs in sorted(result.exit_codes) for _ in range(jobs)
    ),
}
_MACRO_INSIDE = re.compile(r"\$[({]?([A-Za-z_]+)")


def script_command(script: Script, node: Node, run: NodeRun, result: NodeResult | None = None) -> list[str]:
    """The program and its arguments. `result` is for a POST script. Raises InputError."""

    def filled(word: str) -> str:
        """Only a whole word is a macro."""
        if macro := _MACROS.get(word.upper()):
            return str(macro(node, run))
        if result is not None and (post_macro := _POST_MACROS.get(word.upper())):
            return str(post_macro(result))
        return word

    words, length = [script.command[0]], 0
    for word in map(filled, script.command[1:]):
        words.append(word)
        if (length := length + len(word)) > MAX_VALUE:
            raise InputError(f"its arguments grow to more than {MAX_VALUE:,} characters\n  pass fewer")
    return words


def read_script(text: str, place: Place, warnings: Warnings) -> tuple[str, str, Script]:
    """PRE, POST or HOLD, the node's name, and the script."""
    script = Script(())
    while True:
        word, text = take_word(text)
        when = keyword_of(word)
        first, text = take_word(text)
        second, text = take_word(text)
        if when not in ("PRE", "POST", "HOLD", "DEFER", "DEBUG"):
            raise misfit(_FORM, word or None)
        if not second:
            raise misfit(_FORM)
        if when == "DEFER":
            status, seconds = number(first, "an exit code"), number(second, "a number of seconds", 0)
            script = script._replace(defer_status=status, defer_seconds=seconds)
        elif when == "DEBUG":
            if keyword_of(second) not in _STREAMS:
                raise misfit(_FORM, second)
            output, error = (first if is_kept else None for is_kept in _STREAMS[keyword_of(second)])
            script = script._replace(output=output, error=error)
        else:
            arguments = text.split()
            for argument in arguments:
                _review(argument, when, place, warnings)
            return when, first, Script((second, *arguments), *script[1:])


def _review(argument: str, when: str, place: Place, warnings: Warnings) -> None:
    if argument[0] in "\"'":
        cause = "quotes among a script's arguments are passed on as they are, and group nothing"
        warnings.add(place, cause, "remove them, or put the command in a script of its own")
    elif argument in ("#", ">", ">>", "2>", "2>&1", "<", "|", "&&", "||", ";"):
        cause = f"no shell reads a SCRIPT line, so {shown(argument)} is passed on as an argument"
        warnings.add(place, cause, "put a comment on a line of its own, and shell syntax in the script")
    elif "$" not in argument or argument.upper() in _MACROS:
        return
    elif argument.upper() in _POST_MACROS:
        if when != "POST":
            cause = f"{argument} has a value only in a POST script, and stays as written here"
            warnings.add(place, cause, "remove it, or make this a POST script")
    elif found := _MACRO_INSIDE.search(argument):
        macro = f"${found[1].upper()}"
        is_known = macro in _MACROS or macro in _POST_MACROS
        advice = f"write {macro} as a word of its own" if is_known else "read variables inside the script"
        warnings.add(place, f"{shown(argument)} is not a script macro, and stays as written", advice)
