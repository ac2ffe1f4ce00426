"""One reader's way through the events. It needs only a store, so it works while the manager is down."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Iterable
from typing import Any

from jobyard.classad import ClassAd
from jobyard.errors import InputError
from jobyard.host import user_name
from jobyard.logs.kinds import my_type
from jobyard.model.access import Caller
from jobyard.model.constraint import parse_constraint
from jobyard.model.events import TYPE_NUMBERS, iso_time
from jobyard.model.ids import NO_JOB, format_logged_key, parse_id, without_overlaps
from jobyard.model.subscription import Selection, event_facts
from jobyard.store.database import encode
from jobyard.store.events import ALL, YARD, Row, Sieve
from jobyard.store.reader import Reader

from .cursors import check_kept, cursor_of
from .selection import own_ids
from .workflows.views import Following

_PAGE_SECONDS = 0.05
_NUMBERED = {name: f'{{"EventTypeNumber":{number}' for name, number in TYPE_NUMBERS.items()}


@functools.cache
def _own_name() -> str:
    return encode(user_name())


def json_lines(yard_id: str, rows: Iterable[Row]) -> list[str]:
    """Put together from the stored text, which is several times faster than decoding and encoding it."""
    prefix, lines = cursor_of(yard_id, ""), []
    for seq, moment, key, kind, attrs, owner, _, source, file in rows:
        job, origin = "null", ',"owner":null'
        if key != NO_JOB:
            # Events of the store's first format name no owner.
            job, origin = f'"{format_logged_key(key)}"', f',"owner":{owner or _own_name()}'
            if source is None and kind in _NUMBERED:
                attrs = _NUMBERED[kind] + ("}" if attrs == "{}" else "," + attrs[1:])
        if file:
            origin += f',"file":{file}'
        lines.append(
            f'{{"cursor":"{prefix}{seq}","time":"{iso_time(moment)}","source":"{source or YARD}",'
            f'"job":{job},"type":"{kind}"{origin},"attrs":{attrs}}}'
        )
    return lines


class Feed:
    def __init__(self, store: Reader, caller: Caller, selection: Selection, after: int | None) -> None:
        """With no `after`, it begins at the oldest event kept."""
        self.yard_id: str = store.meta("yard_id")
        self.opened_at = store.events.head()
        self.has_constraint = selection.where is not None
        self.is_cheap: bool | None = None
        """Whether its constraint has always been quick to evaluate. None until it is tried."""
        self._where = None if selection.where is None else parse_constraint(selection.where)
        self.sieve, first_seq = _sieve(store, caller, selection)
        self.workflows = Following.of(store, self.sieve)
        self.position = max(store.events.floor(), first_seq - 1) if after is None else after
        self.is_anchored = after is not None
        """False until it has a place whose loss would be a gap."""
        check_kept(store, self.position)
        self.greeting = [] if self.is_anchored else self._warn_of_dropped(store, selection)
        """Lines that go before the events."""

    @property
    def cursor(self) -> str:
        return cursor_of(self.yard_id, self.position)

    def _warn_of_dropped(self, store: Reader, selection: Selection) -> list[str]:
        kept_from, since = store.meta("events_floor_time"), selection.since
        if kept_from and selection.source == YARD and self.sieve.keys:
            oldest = next(store.jobs(*self.sieve.keys[0]))
            since = max(since or 0, oldest.get("QDate"))
        if since is None or not kept_from or since >= kept_from:
            return []
        return [self.notice(f"events from before {iso_time(kept_from)} are no longer kept")]

    def notice(self, message: str) -> str:
        attrs = encode({"Message": message})
        row = (self.position, time.time(), NO_JOB, "notice", attrs, None, None, None, None)
        return json_lines(self.yard_id, [row])[0]

    def read(self, store: Reader, until: int) -> list[str]:
        """The next lines, which may be none although it has moved on."""
        after = self.position if self.is_anchored else max(self.position, store.events.floor())
        check_kept(store, after)
        if self.workflows:
            rows, position = self.workflows.page(store, after, max(after, until))
        else:
            rows, position = store.events.page(after, max(after, until), self.sieve)
        lines = json_lines(self.yard_id, rows)
        if self.has_constraint:
            candidates, lines, deadline = zip(lines, rows, strict=True), [], time.monotonic() + _PAGE_SECONDS
            for line, row in candidates:
                lines += self.matching([(line, ad_of(store, row, line))])
                if time.monotonic() > deadline:
                    position = row[0]
                    break
        self.position, self.is_anchored = position, True
        return lines

    def matching(self, events: Iterable[tuple[str, ClassAd | None]]) -> list[str]:
        return [line for line, ad in events if ad is None or self._where is None or self._where(ad)]


def ad_of(store: Reader, row: Row, line: str) -> ClassAd | None:
    """What a constraint sees. None for a notice, which no constraint keeps back."""
    if row[2] == NO_JOB:
        return None
    event: dict[str, Any] = json.loads(line)
    job = store.job(row[2]) if event["source"] == YARD or not store.derives_attributes else None
    kind = {"MyType": my_type(event["attrs"].get("EventTypeNumber"))} if job else {}
    return ClassAd(*event_facts(event), kind, job.ad() if job else {})


def _sieve(store: Reader, caller: Caller, selection: Selection) -> tuple[Sieve, int]:
    """Also returns where the source begins."""
    name, first_seq = selection.source, 0
    if name not in (YARD, ALL):
        source = store.sources.named(name)
        if source is None or not source.is_open_to(caller):
            raise InputError(f"there is no source named {name[:80]!r}\n  `jobyard list sources` lists them")
        if source.schedd:
            raise InputError(
                f"the source {name} follows a schedd, so it has jobs and no events\n"
                "  attach the pool's event log with --logs, under another name"
            )
        first_seq = source.first_seq
    if name == YARD:
        ids = own_ids(store, caller, list(selection.ids), "read the events of")
    else:
        ids = without_overlaps([parse_id(text) for text in selection.ids])
    return Sieve(name, tuple(job_id.keys for job_id in ids), caller.confined_to, selection.since), first_seq
