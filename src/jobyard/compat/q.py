"""`condor_q`."""

from __future__ import annotations

import itertools
import os
import time
from collections import Counter

from jobyard.cli.terminal import safe
from jobyard.errors import InputError
from jobyard.host import user_name

from . import batches, identity, jobcolumns, nodes
from .connection import Connection
from .flags import Arguments, Flag, ignored
from .output import OUTPUT_FLAGS, Output
from .selection import CONSTRAINT_FLAG, Selection, constraints_of, ids_and_owners
from .tables import WIDE_FLAG, line_width, names_read, print_lines, table
from .terms import as_written
from .tool import SCHEDULER_FLAGS, Tool
from .view import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, id_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator

    from jobyard.client.results import Ad

    from .tables import Column
    from .tool import Warn

_STATUS_FLAGS = {"run": (RUNNING, SUSPENDED), "idle": (IDLE,), "hold": (HELD,)}
_STATUS_WORDS = {
    COMPLETED: "completed",
    REMOVED: "removed",
    IDLE: "idle",
    RUNNING: "running",
    HELD: "held",
    SUSPENDED: "suspended",
}


class _Listing:
    def __init__(self, arguments: Arguments, warn: Warn, is_table: bool) -> None:
        self._arguments = arguments
        self._yard = Connection(on_warning=warn)
        self._limit = arguments.number("limit")
        self._log = arguments.value("userlog")
        status_flag = arguments.last(*_STATUS_FLAGS)
        self._only = status_flag.name if status_flag else ""
        ids, owners = ids_and_owners(arguments.operands)
        owners += arguments.values("submitter")
        # As in HTCondor, so that a program which lists the queue does not take others' jobs for its own.
        is_unasked = not (ids or owners or "allusers" in arguments) and self._log is None
        if is_unasked and self._yard.is_shared and os.geteuid() != 0:
            owners = [user_name()]
        statuses = _STATUS_FLAGS.get(self._only, ())
        is_batches = is_table and not arguments.last("analyze", "better-analyze") and self._columns() is None
        with_nodes = is_batches or "dag" in arguments
        self._selection = Selection(ids, owners, constraints_of(arguments), statuses, with_nodes)

    def jobs(self, names: Collection[str]) -> Iterator[Ad]:
        if self._log is None:
            return self._selection.jobs(self._yard, "queue", names, self._limit)
        from .loggedjobs import jobs_in_log

        return itertools.islice(filter(self._selection.covers, jobs_in_log(self._log)), self._limit)

    def print_table(self) -> None:
        width, columns = line_width(self._arguments), self._columns()
        is_totals = "totals" in self._arguments
        ads = list(self.jobs(() if is_totals else names_read(columns) if columns else batches.READS))
        if columns and "dag" in self._arguments:
            ads = nodes.in_tree_order(ads)
        print(f"{self._banner()} @ {time.strftime('%m/%d/%y %H:%M:%S')}")
        if not is_totals:
            print_lines(table(columns, ads) if columns else batches.batch_table(self._yard, ads), width)
            if columns and self._only in ("run", "idle"):
                return
            print()
        counts = Counter(ad["JobStatus"] for ad in ads)
        print(f"Total for query: {_totals(counts)} ")
        if self._log is None:
            is_whole = self._selection.is_everything and self._limit is None
            print(f"Total for all users: {_totals(counts if is_whole else self._count_all())}")
        print()

    def _count_all(self) -> Counter[int]:
        summary = self._yard.summary(limit=0)
        counts = summary["counts"]
        waiting = {IDLE: counts["idle"], HELD: counts["held"], REMOVED: counts["removing"]}
        started = {
            RUNNING: counts["running"],
            SUSPENDED: counts["suspended"],
            COMPLETED: summary["left_in_queue"],
        }
        return Counter(waiting | started)

    def _columns(self) -> list[Column] | None:
        """None for the batch view."""
        layout = self._arguments.last("batch", "nobatch")
        clock = self._arguments.last("cputime", "currentrun")
        if self._log is None and (layout.name == "batch" if layout else not (self._only or clock)):
            return None
        clocks = {"cputime": jobcolumns.CPU_TIME, "currentrun": jobcolumns.CURRENT_RUN}
        time_column = clocks[clock.name] if clock else jobcolumns.RUN_TIME
        columns = {
            "": jobcolumns.queue_columns(time_column),
            "run": jobcolumns.running_columns(time_column),
            "idle": jobcolumns.IDLE_COLUMNS,
            "hold": jobcolumns.HELD_COLUMNS,
        }[self._only]
        return [columns[0], nodes.NAME_COLUMN, *columns[2:]] if "dag" in self._arguments else columns

    def _banner(self) -> str:
        source = (
            f"Schedd: {identity.scheduler()} : <jobyard>" if self._log is None else f"Userlog: {self._log}"
        )
        return f"\n\n-- {safe(source)}"

    def print_analysis(self) -> None:
        if self._log is not None:
            raise InputError("a log does not tell why a job waits\n  leave out -userlog")
        ads = list(self.jobs(["Requirements", "HoldReason", "Redacted"]))
        print(self._banner())
        for ad in ads:
            print("\n".join(map(safe, self._analysis(ad))))

    def _analysis(self, ad: Ad) -> Iterator[str]:
        is_private = ad.get("Redacted")
        if "better-analyze" in self._arguments and not is_private:
            yield f"The Requirements expression for job {ad['ClusterId']}.{ad['ProcId']:03} is"
            yield from ("", "    " + as_written(ad["Requirements"]))
        yield from (
            "",
            f"{ad['ClusterId']:03}.{ad['ProcId']:03}:  Job is {_STATUS_WORDS[ad['JobStatus']]}.",
            "",
        )
        if is_private:
            yield from (f"It belongs to {ad['Owner']}, so the reason is private.", "")
            return
        if ad["JobStatus"] == HELD:
            yield from (f"Hold reason: {ad.get('HoldReason')}", "")
        for explanation in self._yard.why(id_of(ad)):
            yield from f"Why: {explanation['reason']}".split("\n  ")
            yield from filter(None, [explanation.get("note")])
            yield from (f"Next: {step}" for step in explanation["next_steps"])
        yield ""


def _totals(counts: Counter[int]) -> str:
    return f"{counts.total()} jobs; " + ", ".join(f"{counts[s]} {word}" for s, word in _STATUS_WORDS.items())


def _q(arguments: Arguments, warn: Warn) -> int:
    output = Output(arguments)
    listing = _Listing(arguments, warn, output.is_table)
    if arguments.last("analyze", "better-analyze"):
        if not output.is_table:
            warn("an analysis is plain text, so the flags for other output have no effect")
        listing.print_analysis()
    elif output.is_table:
        listing.print_table()
    else:
        if "totals" in arguments:
            warn("-totals has no effect beside -af, -format or whole ads")
        output.print(listing.jobs(output.reads))
    return 0


TOOLS = {
    "condor_q": Tool(
        "[FLAGS] [CLUSTER | CLUSTER.PROC | OWNER]...",
        "Lists the jobs in the queue.",
        [
            CONSTRAINT_FLAG,
            Flag("-s[ubmitter] OWNER", "only this owner's jobs"),
            Flag("-al[lusers]", "in a shared yard, every owner's jobs and not only yours"),
            Flag("-g[lobal]", "every queue, which is the one yard"),
            Flag("-r[un]", "running jobs, with their hosts"),
            Flag("-id[le]", "idle jobs, with their requests"),
            Flag("-ho[ld]", "held jobs, with the reasons"),
            Flag("-held", "the same", same_as="hold"),
            Flag("-lim[it] N", "at most N jobs"),
            Flag("-userlog FILE", "the jobs in this user log, in place of the queue"),
            Flag("-ba[tch]", "one row a batch, which is the default"),
            Flag("-nob[atch]", "one row a job"),
            Flag(
                "-dag", "a workflow's id includes its nodes; with -nobatch they are listed under it by name"
            ),
            Flag("-cpu[time]", "CPU time in place of run time"),
            Flag("-cur[rentrun]", "the time of the current run only"),
            Flag("-to[tals]", "only the totals"),
            WIDE_FLAG,
            Flag("-an[alyze]", "say why each job waits or is held, as `jobyard why` does"),
            Flag("-be[tter-analyze]", "the same, with its requirements"),
            *OUTPUT_FLAGS,
            ignored("-stream[-results]", "the output is the same without it"),
            *SCHEDULER_FLAGS,
        ],
        _q,
    )
}
