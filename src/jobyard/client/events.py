"""The part of `Client` that is about events."""

from __future__ import annotations

import json
import os
import time

from jobyard.errors import InputError

from .base import ClientBase, id_texts, refuse_empty

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator, Sequence
    from datetime import datetime, timedelta
    from typing import Any

    from jobyard.model.subscription import Selection

    from .base import Id
    from .command import Text
    from .results import Consumer, Event, Source
    from .subscription import Subscription

    Time = float | str | datetime | timedelta

_LONG_AGO = 1_000_000
_IMPORT_POLL_SECONDS = 0.1


def _pool_variables() -> dict[str, str]:
    prefixes = ("CONDOR_CONFIG", "_CONDOR_COLLECTOR_HOST", "_CONDOR_CONDOR_HOST")
    return {n: value for n, value in os.environ.items() if n == "PATH" or n.upper().startswith(prefixes)}


class EventClient(ClientBase):
    def events(
        self,
        *ids: Id,
        follow: bool = False,
        after: str | None = None,
        since: Time | None = None,
        consumer: str | None = None,
        where: str | None = None,
        source: str | None = None,
        timeout: float | None = None,
    ) -> Generator[Event]:
        """Events in order: those so far, or with `follow` for ever, across restarts of the manager.

        `after` is a cursor, "now" or "oldest". A `consumer` begins where it left off, and an event counts as
        dealt with once the next is asked for. Notices of damage or loss go to `on_warning`. Following raises
        `WaitTimeoutError` once `timeout` seconds have passed.
        """
        if after == "now":  # the moment of this call, and not of the first `next`
            after = self._transport.get("/summary?limit=0")["cursor"]
        source = "yard" if source is None else source
        subscription = self._subscribe(ids, follow, after, since, consumer, where, source)
        subscription.deadline = None if timeout is None else time.monotonic() + timeout
        decode = json.JSONDecoder().raw_decode

        def decoded(pieces: Generator[list[str]]) -> Generator[Event]:
            try:
                for piece in pieces:
                    events = decode(f"[{','.join(piece)}]")[0]
                    yield from subscription.acknowledging(events) if consumer else events
            finally:
                pieces.close()

        return decoded(subscription.pieces(1 << 16))

    def _subscribe(
        self,
        ids: Sequence[Id],
        follow: bool,
        after: str | None,
        since: Time | None,
        consumer: str | None,
        where: str | None,
        source: str,
    ) -> Subscription:
        from .subscription import Subscription

        refuse_empty(cursor=after, consumer=consumer, source=source)
        selection = self._selection(ids, since, where, source)
        return Subscription(self._transport, self._warn, selection, after, consumer, follow)

    def log_events(
        self,
        *files: Text,
        ids: Sequence[Id] = (),
        follow: bool = False,
        after: str | None = None,
        since: Time | None = None,
        where: str | None = None,
    ) -> Iterator[Event]:
        """The events of HTCondor logs, named by path or pattern. It needs no manager."""
        batches: Iterator[Any] = self._log_batches(files, ids, follow, after, since, where)
        return (event for batch in batches for event in batch)

    def _log_batches(
        self,
        files: Sequence[Text],
        ids: Sequence[Id],
        follow: bool,
        after: str | None,
        since: Time | None,
        where: str | None,
    ) -> Iterator[list[dict[str, Any]]]:
        from jobyard.model.subscription import event_filter

        from .logfiles import read_logs

        refuse_empty(cursor=after)
        if not files or not all(isinstance(file, (str, bytes, os.PathLike)) for file in files):
            raise InputError("name each log by itself, as in log_events('a.log', 'b.log')")
        if after == "now":
            raise InputError("log files have no cursor for now\n  `--since 0s` leaves out what is earlier")
        after = None if after == "oldest" else after
        is_wanted = event_filter(self._selection(ids, since, where, "log"))
        batches = read_logs(list(map(os.fsdecode, files)), follow=follow, after=after, on_warning=self._warn)
        return (list(filter(is_wanted, batch)) for batch in batches)

    def acknowledge(self, consumer: str, cursor: str) -> None:
        """Records that a consumer has dealt with all up to this event, as before leaving a loop early."""
        self._transport.post("/consumers/acknowledge", {"name": consumer, "cursor": cursor})

    def move_sink(self, name: str, cursor: str) -> None:
        """Makes a sink go on from a cursor, "now" or "oldest": to send events again, or to pass one over."""
        self._transport.post("/consumers/move", {"name": f"sink:{name}", "cursor": cursor})

    def forget_consumer(self, name: str) -> None:
        """The yard stops keeping events for it."""
        self._transport.post("/consumers/forget", {"name": name})

    def consumers(self) -> list[Consumer]:
        """Named consumers and sinks."""
        consumers: list[Consumer] = self._transport.get("/consumers")
        return consumers

    def attach(
        self,
        name: str,
        *,
        logs: Text | Sequence[Text] | None = None,
        schedd: Text | None = None,
        history: Text | None = None,
        wait: bool = True,
    ) -> Source:
        """Has the manager follow another system's files, read-only, until `detach`.

        `logs` are HTCondor event logs, by path or pattern. `schedd` is a schedd's spool directory, and
        `history` its history file if that lies elsewhere. With `wait`, a schedd's jobs have all been read
        when this returns.
        """
        if (logs is None) == (schedd is None):
            raise InputError("a source has either logs or a schedd\n  attach each under a name of its own")
        if schedd is not None:
            return self._attach_schedd(name, schedd, history, wait)
        if history is not None:
            raise InputError("a history file goes with a schedd, and not with logs")
        return self._attach_logs(name, logs or [])

    def _attach_schedd(self, name: str, spool: Text, history: Text | None, wait: bool) -> Source:
        from .command import as_text

        def absolute(path: Text) -> str:
            if not os.fspath(path):
                raise InputError("a path is empty\n  `condor_config_val SPOOL HISTORY` prints the right ones")
            return as_text(
                os.path.realpath(os.fsdecode(path)) if ".." in os.fsdecode(path) else os.path.abspath(path)
            )

        body = {
            "name": name,
            "schedd": absolute(spool),
            "history": None if history is None else absolute(history),
            "environment": _pool_variables(),
        }
        source: Source = self._transport.post("/sources/attach", body)
        while wait and not (source["caught_up"] or source["problem"]):
            time.sleep(_IMPORT_POLL_SECONDS)
            if (latest := next((each for each in self.sources() if each["name"] == name), None)) is None:
                raise InputError(f"{name} was detached while it was being read")
            source = latest
        self._warn_of(source["warnings"])
        if source["problem"]:
            self._warn(f"{name} is attached, but {source['problem']}")
        return source

    def _attach_logs(self, name: str, logs: Text | Sequence[Text]) -> Source:
        from .command import as_text
        from .logfiles import absolute

        patterns = [logs] if isinstance(logs, (str, bytes, os.PathLike)) else logs
        body = {"name": name, "logs": [as_text(absolute(os.fsdecode(pattern))) for pattern in patterns]}
        if any(
            pattern.startswith(("/dev/", "/proc/self/"))
            for pattern in body["logs"]
            if not pattern.startswith("/dev/shm/")
        ):
            raise InputError("the manager cannot read this command's pipes\n  `jobyard events --log` can")
        source: Source = self._transport.post("/sources/attach", body)
        self._warn_of(source["warnings"])
        if source["problem"]:
            self._warn(f"{name} cannot be read for now: {source['problem']}")
        elif not source["caught_up"]:
            self._warn(f"{name} is still being read\n  `jobyard list sources` says when it has caught up")
        elif not (source["files"] or source["warnings"]):
            self._warn(f"no file matches {', '.join(source['patterns'])} yet; files are added as they appear")
        return source

    def detach(self, name: str) -> None:
        """Stops following a source. Its files are left as they are."""
        self._transport.post("/sources/detach", {"name": name})

    def sources(self) -> list[Source]:
        """Those that are attached."""
        sources: list[Source] = self._transport.get("/sources")
        return sources

    def _selection(self, ids: Sequence[Id], since: Time | None, where: str | None, source: str) -> Selection:
        from jobyard.model.subscription import Selection, parse_since

        refuse_empty(constraint=where)
        if since is None:
            return Selection(id_texts(ids), where, source)
        seconds = parse_since(
            f"{since.total_seconds():f}s" if hasattr(since, "total_seconds") else str(since)
        )
        if 1 < seconds < _LONG_AGO:
            self._warn(f"{since} is taken for seconds since 1970\n  for how long ago, give a unit, as in 60s")
        return Selection(id_texts(ids), where, source, seconds)
