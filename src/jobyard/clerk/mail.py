"""Tells a user of their jobs' events, in one message through the local sendmail."""

from __future__ import annotations

import os
from collections import Counter
from email.header import Header
from email.utils import formatdate
from typing import Any

from jobyard.config.sendmail import NO_SENDMAIL, find_sendmail
from jobyard.errors import JobyardError
from jobyard.model.notification import split_addresses
from jobyard.printable import spelt_out
from jobyard.units import plural

from .program import Program, ProgramError

DEADLINE_SECONDS = 60
_MOST_LISTED = 100
_LONGEST_TEXT = 230  # at four bytes a character, still within a mail line's 998
_REFUSALS = (os.EX_USAGE, os.EX_DATAERR, os.EX_NOUSER)
_WELL = "exited with code 0"
_OUTCOMES = {"execute": "started", "hold": "was held", "abort": "was removed"}

Item = dict[str, Any]


class MailError(JobyardError):
    """`permanent` says that to try again would not help."""

    def __init__(self, message: str, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent


def send(address: str, items: list[Item]) -> None:
    """Each item is an event, with its job's `command` and `batch`. To be run as the jobs' owner."""
    if not items:
        return
    try:
        addresses = split_addresses(address)
    except ValueError as error:
        raise MailError(str(error), permanent=True) from None
    if not (sendmail := find_sendmail(os.environ)):
        raise MailError(NO_SENDMAIL, permanent=True)
    try:
        Program([sendmail, "-i", *addresses]).feed(_message(addresses, items), DEADLINE_SECONDS)
    except ProgramError as error:
        raise MailError(str(error), permanent=error.exit_code in _REFUSALS) from None


def _message(addresses: list[str], items: list[Item]) -> bytes:
    subject = f"[jobyard] {_subject(items)}"
    # A reader would decode a user's =?...?= as if it were ours.
    charset = "ascii" if subject.isascii() and "=?" not in subject else "utf-8"
    head = [
        "To: " + ",\n ".join(addresses),
        "Subject: " + Header(subject, charset, header_name="Subject").encode(),
        f"Date: {formatdate(localtime=True)}",
        "Auto-Submitted: auto-generated",
        "MIME-Version: 1.0",
        "Content-Type: text/plain; charset=utf-8",
        "Content-Transfer-Encoding: 8bit",
    ]
    return "\n".join([*head, "", *_body(items), ""]).encode()


def _subject(items: list[Item]) -> str:
    batches = {item.get("batch") for item in items}
    batch = f" ({_text(items[0]['batch'], 60)})" if len(batches) == 1 and all(batches) else ""
    if len(items) == 1:
        return f"Job {items[0]['job']}{batch} {_outcome(items[0])}"
    jobs = plural(len({item["job"] for item in items}), "job")
    counts = Counter(map(_outcome, items)).most_common()
    outcomes = ", ".join(_counted(outcome, count) for outcome, count in counts[:3])
    return f"{jobs}{batch}: {outcomes}" + ", ..." * (len(counts) > 3)


def _body(items: list[Item]) -> list[str]:
    lines = []
    if len(items) > 1:
        counts = Counter(map(_outcome, items)).most_common(_MOST_LISTED)
        lines += [*(_counted(outcome, count) for outcome, count in counts), ""]
    # Trouble goes first, so that it is not what the limit leaves out.
    for item in sorted(items, key=lambda item: _outcome(item) in (_WELL, "started"))[:_MOST_LISTED]:
        attrs = item["attrs"]
        details = {
            "Time": item["time"],
            "Batch": item.get("batch"),
            "Command": item.get("command"),
            "Reason": attrs.get("HoldReason") or attrs.get("Reason"),
            "CPU": attrs.get("TotalRemoteUsage"),
        }
        lines.append(f"Job {item['job']} {_outcome(item)}")
        lines += [*(f"  {name + ':':<9}{_text(value)}" for name, value in details.items() if value), ""]
    if len(items) > _MOST_LISTED:
        lines += [f"... and {len(items) - _MOST_LISTED:,} more, which `jobyard events` lists.", ""]
    host = _text(os.uname().nodename)
    return [*lines, f"On {host}, `jobyard why ID` explains a job and `jobyard logs ID` shows its output."]


def _outcome(item: Item) -> str:
    attrs = item["attrs"]
    if item["type"] != "terminate":
        return _OUTCOMES.get(item["type"]) or str(item["type"])
    if attrs.get("TerminatedNormally"):
        return f"exited with code {attrs.get('ReturnValue')}"
    return f"was killed by signal {attrs.get('TerminatedBySignal')}"


def _counted(outcome: str, count: int) -> str:
    return f"{count:,} {outcome.removeprefix('was ')}"


def _text(value: object, longest: int = _LONGEST_TEXT) -> str:
    """A user's text, on one line."""
    text = spelt_out(str(value)[: longest + 1])
    return text if len(text) <= longest else text[: longest - 3] + "..."
