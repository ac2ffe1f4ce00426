"""HTCondor's jobs, from its listings and from the schedd's own files, and its global event log."""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import Iterator

from jobyard.clerk.hiring import ClerkError
from jobyard.logs.parse import Logged, parse
from jobyard.logs.schedd import Batch, Jobs, ScheddFollower
from jobyard.logs.schedd.attributes import Members
from jobyard.logs.schedd.batch import jobs_of
from jobyard.logs.schedd.records import Found, Records
from jobyard.manager.schedds.merging import Merger
from jobyard.manager.schedds.vetting import vetted
from jobyard.model.ids import cluster_of, logged_key, proc_of
from jobyard.store.mirror import Mirror

from .foreign import Ad, Foreign, Happening

_QUEUE, _HISTORY, _SLOTS = (f"htcondor/condor_{name}_long.out" for name in ("q", "history", "status"))
_SPOOL, _EVENT_LOGS = "htcondor/spool", "htcondor/event_log"
_NONE = Jobs([], [])
_BLANK_LINES = re.compile(r"\n(?:-- .*\n|\n)+")
_ZONED = re.compile(rb"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?Z")


class HTCondor(Foreign):
    name = source = "htcondor"

    def is_present(self) -> bool:
        return self.contents.has("htcondor")

    def _fill(self, mirror: Mirror) -> None:
        merger, has_listing = Merger(mirror), self.contents.is_whole(_QUEUE)
        batches = (
            (Batch(_NONE, [], _NONE, jobs, {}, True, True, 0, None, []) for jobs in self._listed(_HISTORY)),
            self._from_the_spool(with_queue=not has_listing),
            (Batch(_NONE, [], jobs, _NONE, {}, True, True, 0, None, []) for jobs in self._listed(_QUEUE)),
        )
        try:
            for batch in (batch for some in batches for batch in some):
                merger.take_in(vetted(batch))
        except ClerkError as error:
            raise ValueError(error) from None
        if not has_listing:
            has_log = self.contents.has(f"{_SPOOL}/job_queue.log")
            rest = "the queue is as the schedd's own file had it" if has_log else "the queue is missing"
            self.contents.warn(f"condor_q did not answer when the snapshot was taken, so {rest}")

    def _listed(self, name: str) -> Iterator[Jobs]:
        """A listing is read as a history file is, once its blank lines are banners."""
        records, unread = Records(), 0
        for piece in self.contents.pieces(name, b"\n\n"):
            found, text = Found({}, []), "\n" + piece.decode("utf-8", "surrogateescape")
            unread += records.parse(_BLANK_LINES.sub("\n***\n", text), found)[1]
            yield jobs_of(found.bases, found.entries)
            records.forget_old_clusters()
        if unread:
            self.contents.warn(f"{name} has {unread:,} ads with no job id, which are passed over")

    def _from_the_spool(self, with_queue: bool) -> Iterator[Batch]:
        spool = self.contents.root / _SPOOL
        queue = spool if with_queue else spool / "no queue"
        with contextlib.closing(ScheddFollower(str(queue), str(spool / "history"), {}, [])) as follower:
            while True:
                yield (batch := follower.poll())
                for warning in batch.warnings:
                    self.contents.warn(warning.replace(f"{self.contents.root}/", ""))
                if batch.caught_up:
                    return

    def _logged(self) -> Iterator[Happening]:
        # Rotations end in .old, or in a number that grows with age.
        for name in sorted(
            self.contents.names_in(_EVENT_LOGS), key=lambda name: (len(name), name), reverse=True
        ):
            rest, is_zoned = b"", None
            for piece in self.contents.pieces(name):
                is_zoned = bool(_ZONED.search(piece, 0, 2000)) if is_zoned is None else is_zoned
                items, consumed = parse(data := rest + piece, 0, self.contents.taken_at)
                rest = data[consumed:]
                for each in items:
                    if isinstance(each, Logged) and "Global JobLog" not in str(each.attrs.get("Info")):
                        key = logged_key(each.cluster, each.proc)
                        moment = each.time if is_zoned else self._at_the_site(each.time)
                        yield Happening(moment, (cluster_of(key), proc_of(key)), each.type, each.attrs)

    def _at_the_site(self, moment: float) -> float:
        """The parser takes a time with no zone for one of this machine's."""
        if self.contents.utc_offset is None:
            return moment
        return moment + time.localtime(moment).tm_gmtoff - self.contents.utc_offset

    def _slot_ads(self) -> Iterator[Ad]:
        members = Members(" = ")
        for piece in self.contents.pieces(_SLOTS, b"\n\n"):
            for record in filter(str.strip, piece.decode("utf-8", "replace").split("\n\n")):
                yield json.loads("{" + members.of_lines(record.strip().split("\n"))[1][1:] + "}")
