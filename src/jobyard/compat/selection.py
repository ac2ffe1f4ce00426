"""The jobs that ids, owners and constraints pick out."""

from __future__ import annotations

import itertools
import re

from jobyard.errors import InputError
from jobyard.model.ids import JobId, parse_id, without_overlaps

from .flags import Flag
from .terms import Term, quoted
from .view import SOURCES, SUPPLIED, condor_view, id_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator, Sequence

    from jobyard.client.results import Ad

    from .connection import Connection, Scope
    from .flags import Arguments

CONSTRAINT_FLAG = Flag("-c[onstraint] EXPR", "only those for which this ClassAd expression is true")

_ALWAYS_FETCHED = ("ClusterId", "ProcId", "JobStatus", "Owner", "EnteredCurrentStatus")
_MEANT_AS_ID = re.compile(r"""["']?[0-9]+(?:[.,"']|$)|.*#""")


def ids_and_owners(words: Sequence[str]) -> tuple[list[JobId], list[str]]:
    if not all(words):
        raise InputError("an empty word is neither a job id nor an owner")
    ids = [parse_id(word) for word in words if _MEANT_AS_ID.match(word)]
    return ids, [word for word in words if not _MEANT_AS_ID.match(word)]


def constraints_of(arguments: Arguments) -> list[Term]:
    texts = arguments.values("constraint")
    if not all(map(str.strip, texts)):
        raise InputError("the constraint is empty")
    return [Term(text) for text in texts]


def _owned_by(owner: str) -> str:
    return f"Owner == {quoted(owner)}"


def _names(job_id: JobId, ad: Ad) -> bool:
    return (
        job_id.cluster == ad["ClusterId"]
        and job_id.proc in (None, ad["ProcId"])
        and job_id.submitted in (None, ad["QDate"])
    )


class Selection:
    """Jobs that have any of the ids or owners, and meet all the constraints."""

    def __init__(
        self,
        ids: Sequence[JobId] = (),
        owners: Sequence[str] = (),
        constraints: Sequence[Term] = (),
        statuses: Collection[int] = (),
        with_nodes: bool = False,
    ) -> None:
        """`with_nodes`: a workflow's id stands for the jobs that it queued, as well as for its own."""
        self._with_nodes = with_nodes
        self._ids = ids
        # An owner may be given as USER@HOST, and an account's own name may have an @ too.
        self._owners = list(
            dict.fromkeys(name for owner in owners for name in (owner.partition("@")[0], owner))
        )
        self._constraints = constraints
        self._statuses = statuses
        self.is_everything = not (ids or owners or constraints or statuses)
        reads = {name for constraint in constraints for name in constraint.reads}
        has_global_id = any(job_id.submitted is not None for job_id in ids)
        self.needs_view = bool(reads & {"*", *SUPPLIED} or (ids and owners) or has_global_id)
        """The manager cannot choose these jobs by itself."""

    @property
    def ids(self) -> list[str]:
        """Those to which the manager's search can be narrowed."""
        return [] if self._owners else [str(job_id) for job_id in without_overlaps(list(self._ids))]

    @property
    def where(self) -> str | None:
        clauses = [constraint.text for constraint in self._constraints]
        clauses.append(" || ".join(map(_owned_by, self._owners)))
        clauses.append(" || ".join(f"JobStatus == {status}" for status in self._statuses))
        return " && ".join(f"({clause})" for clause in clauses if clause) or None

    def covers(self, view: Ad) -> bool:
        is_named = (
            not (self._ids or self._owners)
            or view["Owner"].lower() in map(str.lower, self._owners)
            or any(_names(job_id, view) for job_id in self._ids)
            or (self._with_nodes and not self._owners and "DAGMemberOf" in view)
        )
        has_status = not self._statuses or view["JobStatus"] in self._statuses
        return is_named and has_status and all(constraint.holds(view) for constraint in self._constraints)

    def jobs(
        self, yard: Connection, scope: Scope, names: Collection[str], limit: int | None = None
    ) -> Iterator[Ad]:
        """Their views, with at least `names` and what those depend on. "*" asks for the whole ad."""
        if self.needs_view:
            views = filter(self.covers, map(condor_view, yard.known_jobs(self.ids, scope, None, (), None)))
            return itertools.islice(views, limit)
        if self._ids and not self._with_nodes:
            clusters = {job_id.cluster for job_id in self._ids}
            named = (ad for ad in self._fetch(yard, scope, names, None) if ad["ClusterId"] in clusters)
            return itertools.islice(named, limit)
        return itertools.islice(self._fetch(yard, scope, names, limit), limit)

    def _fetch(
        self, yard: Connection, scope: Scope, names: Collection[str], limit: int | None
    ) -> Iterator[Ad]:
        """Whole ads can be large, so they are fetched only once an expression turns up that may need them."""
        given = set()
        if "*" not in names:
            wants_view = not SUPPLIED.isdisjoint(map(str.lower, names))
            attrs = [*_ALWAYS_FETCHED, *(SOURCES if wants_view else ()), *names]
            for ad in yard.known_jobs(self.ids, scope, self.where, attrs, limit):
                if not {dict, list}.isdisjoint(map(type, ad.values())):
                    break
                given.add(id_of(ad))
                yield condor_view(ad) if wants_view else ad
            else:
                return
        whole_ads = yard.known_jobs(self.ids, scope, self.where, (), limit)
        yield from (condor_view(ad) for ad in whole_ads if id_of(ad) not in given)
