"""`condor_history`."""

from __future__ import annotations

import itertools

from jobyard.errors import InputError

from .connection import Connection
from .flags import Arguments, Flag
from .jobcolumns import HISTORY_COLUMNS
from .output import OUTPUT_FLAGS, Output
from .selection import CONSTRAINT_FLAG, Selection, constraints_of, ids_and_owners
from .tables import WIDE_FLAG, line_width, names_read, print_lines, table
from .terms import Term
from .tool import SCHEDULER_FLAGS, Tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

    from jobyard.client.results import Ad

    from .tool import Warn


def _selection(arguments: Arguments) -> Selection:
    constraints = constraints_of(arguments)
    if (moment := arguments.number("completedsince")) is not None:
        constraints.append(Term(f"CompletionDate >= {moment}"))
    return Selection(*ids_and_owners(arguments.operands), constraints)


def _stopping_point(text: str) -> Selection:
    if text.replace(".", "", 1).isdigit():
        return Selection(*ids_and_owners([text]))
    return Selection(constraints=[Term(text)])


def _jobs(arguments: Arguments, yard: Connection, names: Collection[str]) -> Iterable[Ad]:
    selection, since = _selection(arguments), arguments.value("since")
    limit, scan_limit = arguments.number("limit"), arguments.number("scanlimit")
    direction = arguments.last("forwards", "backwards")
    is_forwards = direction is not None and direction.name == "forwards"
    ads: Iterable[Ad]
    if since is not None or scan_limit is not None:
        if is_forwards and scan_limit is not None:
            raise InputError("-scanlimit counts from the latest job, so it cannot go with -forwards")
        # Both mark a place in the whole history, whatever is selected.
        ads = Selection().jobs(yard, "history", ["*"], scan_limit)
        if since is not None:
            stop = _stopping_point(since)
            ads = itertools.takewhile(lambda ad: not stop.covers(ad), ads)
        ads = filter(selection.covers, ads)
    elif selection.ids:  # the manager gives these in order of id
        ads = sorted(selection.jobs(yard, "history", names), key=lambda ad: ad["EnteredCurrentStatus"])[::-1]
    else:
        ads = selection.jobs(yard, "history", names, None if is_forwards else limit)
    return itertools.islice(reversed(list(ads)) if is_forwards else ads, limit)


def _history(arguments: Arguments, warn: Warn) -> int:
    output, yard = Output(arguments), Connection(on_warning=warn)
    if output.is_table:
        ads = _jobs(arguments, yard, names_read(HISTORY_COLUMNS))
        print_lines(table(HISTORY_COLUMNS, ads), line_width(arguments))
    else:
        output.print(_jobs(arguments, yard, output.reads), empty_json="[\n]\n")
    return 0


TOOLS = {
    "condor_history": Tool(
        "[FLAGS] [CLUSTER | CLUSTER.PROC | OWNER]...",
        "Lists the jobs that have left the queue, the latest first.",
        [
            CONSTRAINT_FLAG,
            Flag("-lim[it] N", "at most N jobs"),
            Flag("-m[atch] N", "the same", same_as="limit"),
            Flag("-si[nce] ID|EXPR", "only jobs that left after this one did"),
            Flag("-completedsince TIME", "only jobs that completed at or after this Unix time"),
            Flag("-sc[anlimit] N", "look only at the latest N jobs"),
            Flag("-forw[ards]", "the earliest first"),
            Flag("-b[ackwards]", "the latest first, which is the default"),
            WIDE_FLAG,
            *OUTPUT_FLAGS,
            *SCHEDULER_FLAGS,
        ],
        _history,
    )
}
