"""jobyard's own part of a snapshot, as `collect/yard.py` wrote it."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any

from jobyard.engines.local.engine import Occupancy
from jobyard.errors import InputError
from jobyard.manager import consumers, why
from jobyard.manager.objects import slots
from jobyard.manager.objects.health import Row, with_health
from jobyard.manager.selection import own_job
from jobyard.manager.workflows import explaining
from jobyard.model import workflow
from jobyard.model.ids import JobId
from jobyard.model.machine import Machine, Shape
from jobyard.model.matching import match
from jobyard.model.planner import Lane
from jobyard.store import export
from jobyard.store.events import YARD
from jobyard.store.pool import ReadPool
from jobyard.store.reader import Reader
from jobyard.store.reports import Reports
from jobyard.store.restore import Restoration

from .. import yard_layout as layout
from ..clean.table import GONE
from .contents import LONGEST_RECORD
from .system import READER, System

_UNKNOWN_MACHINE = Machine(1 << 20, 1 << 40)


def _unmarked(members: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name.removeprefix(layout.CUSTOM): value for name, value in members}


def _refuse(constant: str) -> None:
    raise ValueError(constant)


_decode = json.JSONDecoder(parse_constant=_refuse).decode
_decode_marked = json.JSONDecoder(parse_constant=_refuse, object_pairs_hook=_unmarked).decode


def _check_format(found: int, known: int, what: str) -> None:
    if found > known:
        raise InputError(
            f"the snapshot's {what} has format {found}, and this jobyard reads up to {known}\n"
            "  use a newer jobyard"
        )


class OwnYard(System):
    name, source = "jobyard", YARD

    def is_present(self) -> bool:
        return self.contents.has(layout.TOP)

    def document(self, name: str) -> Any:
        """None if it is missing, or cannot be read."""
        try:
            with open(self.contents.root / name, "rb") as file:
                return _decode_marked(file.read(LONGEST_RECORD).decode())
        except (OSError, ValueError, RecursionError):
            return None

    def _rows(self, table: str) -> Iterator[Row]:
        name = f"{layout.STATE}/{table}.jsonl"
        for number, line in enumerate(self.contents.lines(name), 1):
            try:
                yield (_decode_marked if f'"{layout.CUSTOM}' in line else _decode)(line)
            except (ValueError, RecursionError):
                self.contents.warn(f"{name}:{number}: this line is damaged, and is passed over")

    def _workflows(self) -> Iterator[Row]:
        for row in self._rows("workflows"):
            _check_format(row["format"], workflow.FORMAT, f"workflow {row['id']}")
            yield row

    def _load_jobs(self) -> None:
        about = self.document(f"{layout.STATE}/{layout.ABOUT}")
        if about is None:
            gap = "the snapshot lacks the yard's jobs, or some of them; its SUMMARY.txt says why"
            about = {"format": export.FORMAT, "gaps": [gap], "meta": {"uncharged": 1}}
        _check_format(about["format"], export.FORMAT, "copy of the yard")
        for gap in about["gaps"]:
            self.contents.warn(str(gap))
        with Restoration.at(self._path) as store:
            store.add_facts(about["meta"])
            store.add_jobs(self._rows("clusters"), self._rows("jobs"))
            store.add_workflows(self._workflows(), self._rows("nodes"), self._rows("joins"))
            for table in export.SMALL:
                store.add_small(table, self._rows(table))
            store.count_jobs()

    def _open(self) -> ReadPool:
        facts = self.document(layout.FACTS) or {}
        return ReadPool(self._path, f"{facts.get('home', GONE)}/output")

    def _events(self) -> Iterator[Row]:
        return self._rows("events")

    @functools.cached_property
    def machine(self) -> Machine | None:
        found, names = self.document(layout.MACHINE), [field.name for field in dataclasses.fields(Machine)]
        return Machine(**{name: found[name] for name in names if name in found}) if found else None

    def _situation(self, store: Reader) -> why.Situation:
        """What the manager had booked is worked out again from the jobs that ran."""
        machine, now, lanes = self.machine or _UNKNOWN_MACHINE, self.contents.taken_at, []
        for job in Reports(store, READER).active():
            job.attrs |= dict.fromkeys(("Requirements", "RequireGPUs"))  # it has been matched already
            if not job.cluster.destination and isinstance(shape := match(job, machine, now), Shape):
                cards = job.get("AssignedGPUs", "").replace(",", " ").split()
                lanes.append(Lane(shape.encode(), cards, (-job.priority, job.key), now))
        standstill = (self.document(layout.FACTS) or {}).get("standstill")
        is_exact = bool(self.machine and not (self.contents.manifest and self.contents.manifest.obfuscated))
        return why.Situation(machine, Occupancy(lanes), standstill, now, is_exact)

    def explain(self, store: Reader, job_id: str) -> list[dict[str, Any]]:
        situation = self._situation(store)

        def explain(text: str) -> list[dict[str, Any]]:
            cluster = own_job(store, READER, text, "look into").cluster
            if workflow.is_workflow(cluster) and (
                told := explaining.explain(store, cluster.id, situation.now, of_member)
            ):
                return told
            explanations = why.explain(store, text, situation)
            if cluster.ad.get("Redacted"):
                reason = "belongs to another user than the one who took the snapshot, and was {}"
                for each in explanations:
                    each |= {"reason": reason.format(each["state"]), "next_steps": []}
            return explanations

        def of_member(cluster_id: int) -> list[dict[str, Any]]:
            if any(store.counts(JobId(cluster_id))):
                return explain(str(cluster_id))
            absent = {"job": f"{cluster_id}.0", "state": "failed", "count": 1, "note": None, "next_steps": []}
            return [absent | {"reason": "is not in the snapshot"}]

        return explain(job_id)

    def listed(self, kind: str) -> list[Row]:
        if (recorded := self.document(f"{layout.LISTS}/{kind}.json")) is not None:
            return list(recorded)
        return self.read_blocking(lambda store: self._from_store(store, kind))

    def _from_store(self, store: Reader, kind: str) -> list[Row]:
        """With no manager to ask."""
        if kind == "slots" and self.machine:
            found = self._situation(store)
            return slots.of_machine(store, READER, found.machine, found.occupancy, 0, found.standstill)
        if kind == "consumers":
            rows = consumers.listing(store, READER, {each.name: None for each in store.consumers.all()})
            return with_health([row | {"owner": None} for row in rows])  # a uid means nothing here
        unknown = {"files": 0, "caught_up": False, "problem": "no manager followed it", "warnings": []}
        return with_health(
            [
                {"name": each.name, "kind": "schedd" if each.schedd else "logs", "owner": each.owner}
                | {"patterns": [each.schedd.spool] if each.schedd else each.patterns, **unknown}
                for each in (store.sources.all() if kind == "sources" else ())
            ]
        )
