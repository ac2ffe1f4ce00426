"""The part of `Client` that lists objects and makes reports."""

from __future__ import annotations

from jobyard.errors import InputError

from .base import ClientBase, id_texts, refuse_empty
from .transport import (
    BrokenConnectionError,
    NoAnswerError,
    NotListeningError,
    encode_request,
    escape,
    with_query,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any, Literal

    from .base import Id
    from .report_results import Daemon, Engine, Graph, Slot, Submission, Submitter, Timeline, Usage

    Period = Literal["all", "hour", "day", "week", "month", "year"]

_PAGE = 1000
_SCRAPE_SECONDS = 8.0  # Prometheus gives up after 10
_DOWN = {
    "name": "jobyard_up",
    "type": "gauge",
    "help": "Whether the manager answers.",
    "samples": [{"labels": {}, "value": 0}],
}


def _path(path: str, **values: object) -> str:
    refuse_empty(**{name: value for name, value in values.items() if isinstance(value, str)})
    return with_query(path, values)


class ReportClient(ClientBase):
    """`source` names an attached pool. A time is seconds since 1970, ISO 8601, or an age, such as "2h"."""

    def _ask(self, path: str, **values: object) -> Any:
        return self._transport.get(_path(path, **values))

    def submissions(
        self,
        *,
        scope: Literal["queue", "history", "all"] = "all",
        owner: str | None = None,
        name: str | None = None,
        jobs: int = 0,
        limit: int | None = None,
        source: str | None = None,
    ) -> Iterator[Submission]:
        """Workflows, batches and clusters, newest first. Each has short ads of its first `jobs` jobs."""
        if limit is not None and (type(limit) is not int or limit < 0):
            raise InputError(f"the limit must be a whole number, not {limit!r:.80}")
        fields = {"scope": scope, "owner": owner, "name": name, "jobs": jobs, "source": source}
        page = None
        while limit != 0:
            path = _path("/submissions", **fields, limit=min(limit or _PAGE, _PAGE), page=page)
            rows, headers = self._transport.request("GET", path)
            yield from rows
            limit = limit and limit - len(rows)
            if not (page := headers.get("next-page")):
                return

    def submission(self, submission_id: Id, *, jobs: int = 100, source: str | None = None) -> Submission:
        """By its own id, or that of any of its clusters or jobs."""
        path = f"/submissions/{escape(id_texts([submission_id])[0])}"
        found: Submission = self._ask(path, jobs=jobs, source=source)
        return found

    def submitters(self, *, source: str | None = None) -> list[Submitter]:
        return list(self._ask("/submitters", source=source))

    def slots(self, *, source: str | None = None) -> list[Slot]:
        """This machine's, and those of each attached or configured HTCondor pool; or else one source's."""
        return list(self._ask("/slots", source=source))

    def daemons(self, *, source: str | None = None) -> list[Daemon]:
        """The yard's, and those of each attached or configured HTCondor pool; or else one source's."""
        return list(self._ask("/daemons", source=source))

    def engines(self) -> list[Engine]:
        return list(self._ask("/engines"))

    def usage(
        self,
        *,
        by: str | Sequence[str] = "owner",
        period: Period = "all",
        since: float | str | None = None,
        until: float | str | None = None,
        owner: str | None = None,
        batch: str | None = None,
        timezone: str | None = None,
        source: str | None = None,
    ) -> list[Usage]:
        """`by` has "owner", "batch", both or neither. Jobs that still run count as far as they have come."""
        groups = by if isinstance(by, str) else list(by) or "none"
        times = {"period": period, "since": since, "until": until, "timezone": timezone}
        return list(self._ask("/usage", by=groups, owner=owner, batch=batch, source=source, **times))

    def usage_csv(self, **options: Any) -> str:
        """Takes the options of `usage`. No cell is a formula, whatever users have named their batches."""
        from jobyard.model.exports import as_csv, usage_columns

        rows, by = self.usage(**options), options.get("by", "owner")
        groups = (by if isinstance(by, str) else ",".join(by)).split(",")
        return as_csv(usage_columns(groups, options.get("period", "all")), rows)

    def timeline(
        self,
        *,
        since: float | str = "1h",
        until: float | str | None = None,
        points: int = 120,
        source: str | None = None,
    ) -> Timeline:
        """How many jobs waited and ran, and the CPUs and GPUs that they held, in at most `points` steps."""
        found: Timeline = self._ask("/timeline", since=since, until=until, points=points, source=source)
        return found

    def graph(self, workflow_id: Id, *, limit: int = 2000) -> Graph:
        """Its first `limit` nodes with their states, and the joins between them."""
        found: Graph = self._ask(f"/workflows/{escape(id_texts([workflow_id])[0])}/graph", limit=limit)
        return found

    def metrics(self) -> str:
        """In Prometheus's format. It starts no manager: with none that answers, `jobyard_up` is 0."""
        from jobyard.model.exports import as_prometheus

        try:
            found, _ = self._transport.exchange(
                encode_request("GET", "/metrics?format=json", None), _SCRAPE_SECONDS
            )
        except (NotListeningError, BrokenConnectionError, NoAnswerError):
            found = [_DOWN]
        return as_prometheus(found)
