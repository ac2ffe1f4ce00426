"""Brings an existing snapshot, jobyard's or pbs_snapshot's, into the form of one just collected."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jobyard import __version__
from jobyard.errors import InputError

from .collect import pbs_review
from .collect.table import Gathered
from .manifest import HOST, MANIFEST, SUMMARY, SYSTEMS, Entry, Manifest, Problem
from .packing import files_in
from .unpacking import unpack

_OF_PBS = ("pbs.conf", "job", "node", "server", "scheduler", "hook", "reservation", "datastore")
_LANDMARKS = (
    *("jobyard/state/jobs.jsonl", "jobyard/state/about.json", "jobyard/doctor.json"),
    *("htcondor/condor_version.out", "htcondor/condor_q_long.out", "htcondor/spool/job_queue.log"),
    *("slurm/scontrol_show_job.out", "slurm/squeue.out", "slurm/config/slurm.conf"),
    *("system/ps_leaf.out", "system/process_info", "system/os_info"),
)


def adopt(source: Path, into: Path, advance: Callable[[int], None]) -> tuple[Path, Manifest]:
    """The top folder, and a manifest with an entry for each file that is really there."""
    unpacked = unpack(source, into, advance=advance)
    folder = unpacked.root / _true_top(source, files_in(unpacked.root))
    left_out = unpacked.left_out if folder == unpacked.root else [("..", "it lies outside the snapshot")]
    sizes = {path: (folder / path).stat().st_size for path in files_in(folder)}
    for name in (MANIFEST, SUMMARY):
        if (folder / name).is_dir():
            raise InputError(f"{source} is not a snapshot: its {name} is a directory")
        sizes.pop(name, None)
    if not sizes:
        raise InputError(f"{source} is not a snapshot: it has no files that can be read")
    own = Manifest.read(folder)
    manifest = own or Manifest(_taken_at(folder), __version__, [])
    entries = []
    for entry in manifest.entries:
        if entry.size is not None and entry.path not in sizes:
            entry = replace(entry, status="skipped", reason="it is no longer in the snapshot")
        entries.append(replace(entry, size=sizes.pop(entry.path, None), sha256=None))
    entries += [Entry(path, _system_of(path), size=size) for path, size in sizes.items()]
    entries += [Entry(path, _system_of(path), "withheld", reason) for path, reason in left_out]
    manifest.entries = entries
    if not own:
        manifest.systems = [system for system in SYSTEMS if any(entry.system == system for entry in entries)]
    if not own and not manifest.systems:
        doubt = "it is not laid out as a snapshot, so only PBS's formats were recognised; read the result"
        manifest.problems = [Problem(HOST, doubt)]
    if not own and "pbs" in manifest.systems:
        review = pbs_review.review(Gathered(folder, {entry.path: entry for entry in entries}))
        manifest.job_counts = {} if review.job_counts is None else {"pbs": dict(review.job_counts)}
        manifest.problems = [Problem("pbs", text) for text in review.problems]
    return folder, manifest


def _true_top(source: Path, paths: list[str]) -> str:
    """Most rules know a file by its place, and would pass over one that lies deeper or higher."""
    tops = set()
    for path, landmark in itertools.product(paths, _LANDMARKS):
        if f"/{path}".endswith(f"/{landmark}"):
            tops.add(path.removesuffix(landmark))
        elif landmark.endswith(f"/{path}"):
            raise InputError(f"{source} is only a part of a snapshot\n  give the whole one, with {landmark}")
    if len(tops) > 1:
        raise InputError(f"{source} holds {len(tops)} snapshots\n  clean one at a time, with the same --map")
    return tops.pop() if tops else ""


def _system_of(path: str) -> str:
    top = path.partition("/")[0]
    if top in SYSTEMS:
        return top
    return "pbs" if top in _OF_PBS or "_logs" in top or "_priv" in top else HOST


def _taken_at(folder: Path) -> str:
    with suppress(OSError, ValueError, OverflowError), open(folder / "ctime", "rb") as file:
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(float(file.read(40))))
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
