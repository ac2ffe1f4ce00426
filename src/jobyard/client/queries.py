"""The part of `Client` that looks jobs up."""

from __future__ import annotations

from .base import ClientBase, id_texts, refuse_empty
from .transport import escape, with_query

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Literal

    from .base import Id
    from .results import Ad, Explanation, Listing, Summary

    Scope = Literal["queue", "history", "all"]

_PAGE = 10_000


class QueryClient(ClientBase):
    """`source` names an attached schedd, whose jobs are then meant in place of the yard's own."""

    def jobs(
        self,
        *ids: Id,
        scope: Scope = "all",
        where: str | None = None,
        state: str | Sequence[str] = (),
        attrs: Sequence[str] = (),
        order: str | None = None,
        limit: int | None = None,
        source: str | None = None,
    ) -> Iterator[Ad]:
        """Ads, fetched a page at a time, in order of id. The whole history has the latest first.

        `order` is an attribute, with "-" in front for the greatest first. `state` is as in "failed".
        """
        for ads, _ in self._pages(ids, scope, where, state, attrs, order, limit, source):
            yield from ads

    def listing(
        self,
        *ids: Id,
        scope: Scope = "all",
        where: str | None = None,
        state: str | Sequence[str] = (),
        attrs: Sequence[str] = (),
        order: str | None = None,
        limit: int | None = None,
    ) -> Listing:
        """As `jobs`, with a cursor: `events(after=cursor)` tells of every change that the ads lack."""
        pages = list(self._pages(ids, scope, where, state, attrs, order, limit, None))
        cursor = pages[0][1] if pages else self.summary(limit=0)["cursor"]
        return {"cursor": cursor, "jobs": [ad for ads, _ in pages for ad in ads]}

    def _pages(
        self,
        ids: Sequence[Id],
        scope: str,
        where: str | None,
        state: str | Sequence[str],
        attrs: Sequence[str],
        order: str | None,
        limit: int | None,
        source: str | None,
    ) -> Iterator[tuple[list[Ad], str]]:
        refuse_empty(constraint=where, order=order, source=source)
        states = [state] if isinstance(state, str) else list(state)
        for each in states:
            refuse_empty(state=each)
        query = {"ids": id_texts(ids), "scope": scope, "where": where, "state": states, "attrs": attrs}
        query |= {"order": order, "source": source}
        while limit is None or limit > 0:
            page_size = _PAGE if limit is None else min(_PAGE, limit)
            ads, headers = self._transport.request("GET", with_query("/jobs", {**query, "limit": page_size}))
            yield ads, headers.get("event-cursor", "")
            limit = None if limit is None else limit - len(ads)
            if "next-page" not in headers:
                return
            query["page"] = headers["next-page"]

    def q(
        self,
        *ids: Id,
        where: str | None = None,
        state: str | Sequence[str] = (),
        attrs: Sequence[str] = (),
        order: str | None = None,
        limit: int | None = None,
        source: str | None = None,
    ) -> list[Ad]:
        """Unfinished jobs."""
        pages = self._pages(ids, "queue", where, state, attrs, order, limit, source)
        return [ad for ads, _ in pages for ad in ads]

    def history(
        self,
        *ids: Id,
        where: str | None = None,
        state: str | Sequence[str] = (),
        attrs: Sequence[str] = (),
        order: str | None = None,
        limit: int | None = None,
        source: str | None = None,
    ) -> list[Ad]:
        """Finished jobs."""
        pages = self._pages(ids, "history", where, state, attrs, order, limit, source)
        return [ad for ads, _ in pages for ad in ads]

    def summary(self, *ids: Id, limit: int = 1000, source: str | None = None) -> Summary:
        """Counts by batch and state: of these jobs' clusters, or of all that have unfinished jobs."""
        result: Summary = self._transport.get(_of(source, "/summary", ids=id_texts(ids), limit=limit))
        return result

    def show(self, job_id: Id, *, source: str | None = None) -> Ad:
        """One job's whole ad, live or finished. A cluster id gives its first job."""
        ad: Ad = self._transport.get(_of(source, job_path(job_id)))
        return ad

    def why(self, job_id: Id, *, source: str | None = None) -> list[Explanation]:
        """One explanation for each state that the id's jobs are in, failures first."""
        explanations: list[Explanation] = self._transport.get(_of(source, job_path(job_id) + "/why"))
        return explanations


def _of(source: str | None, path: str, **values: object) -> str:
    refuse_empty(source=source)
    return with_query(path, {**values, "source": source})


def job_path(job_id: Id) -> str:
    return "/jobs/" + escape(id_texts([job_id])[0])
