"""Warns of outputs that would be lost: overwritten, never found or never renamed."""

import os
import re
from collections import Counter
from typing import Any

from jobyard.model.remaps import remap_pairs
from jobyard.submit.batch import Batch
from jobyard.submit.columns import listed, rows, sample
from jobyard.submit.messages import shown
from jobyard.submit.rules.paths import absolute, is_checkable
from jobyard.submit.shell_habits import shell_advice

_FILES, _REMAPS = "transfer_output_files", "transfer_output_remaps"
_NEXT_REMAP = re.compile(r",[^,=]*[^,=\\]=")
_JOB_NUMBER = re.compile(r"\$\((?:Process|ProcId|JobId)\)", re.IGNORECASE)
_SANDBOX_STREAMS = ("_condor_stdout", "_condor_stderr")


def review_outputs(batch: Batch) -> None:
    if batch.queue.jobs > 1:
        _review_sharing(batch, "output", batch.attributes["Out"])
        _review_sharing(batch, "error", batch.attributes["Err"])
    if not batch.has(_FILES, _REMAPS):
        return
    columns = map(batch.attributes.get, ("TransferOutput", "TransferOutputRemaps", "Out", "Err"))
    slips: dict[str, tuple[str, str]] = {}
    for listing, remaps, *streams in sample(*columns):
        names, pairs = listing.split(",") if listing else [], _pairs(remaps)
        if slip := _listing_slip(names, pairs):
            slips.setdefault(_FILES, slip)
        elif slip := _remap_slip(remaps, pairs) or _idle_remap(pairs, names, streams):
            slips.setdefault(_REMAPS, slip)
    for name, (cause, advice) in slips.items():
        batch.warn(name, f"{batch.written(name)}: {cause}", advice)


def _review_sharing(batch: Batch, name: str, paths: Any) -> None:
    # The line itself usually shows that the names differ, which spares a pass over a large sweep.
    line = batch.queue.definitions.get(batch.commands.get(name, name))
    if isinstance(paths, list) and (
        (line and _JOB_NUMBER.search(line.text)) or len(set(paths)) == len(paths)
    ):
        return
    iwd, remaps = batch.attributes["Iwd"], batch.attributes.get("TransferOutputRemaps")
    if isinstance(paths, list):
        files = Counter(("" if path and path[0] == "/" else home, path) for home, path in rows([iwd, paths]))
        shared = [file for file, count in files.items() if count > 1]
    elif not paths or paths[0] == "/" or not isinstance(iwd, list):
        shared = [(listed(iwd)[0], paths)]
    else:
        shared = [(home, paths) for home, count in Counter(iwd).items() if count > 1]
    # Remaps that differ from job to job can give each its own file.
    renamed = {source for source, _ in _pairs(remaps[0])} if isinstance(remaps, list) else set()
    for home, path in shared:
        if not path or path.startswith("/dev/") or not is_checkable(absolute(home, path)):
            continue
        if renamed.isdisjoint((path, os.path.basename(path))):
            cause = f"{batch.written(name)}: several jobs write to {shown(path)}, each over the others"
            batch.warn(name, cause, "put $(Process) in the name")
            return


def _listing_slip(names: list[str], pairs: list[tuple[str, str]]) -> tuple[str, str] | None:
    for name in filter(is_checkable, names):
        cause = f"{shown(name)} is taken as the name of one file"
        if "*" in name or "?" in name:
            return cause, "list the files, or name their directory: * and ? are not expanded here"
        if " " in name and all(source not in (name, os.path.basename(name)) for source, _ in pairs):
            return cause, "put commas between the names, if these are several"
    return None


def _remap_slip(written: str, pairs: list[tuple[str, str]]) -> tuple[str, str] | None:
    for source, target in pairs:
        cause = f"all of {shown(target)} is taken as the new name of {shown(source)}"
        if _NEXT_REMAP.search(target) and _NEXT_REMAP.search(written):  # where `=` may be escaped
            return cause, "part the remaps with ; in place of the comma"
        if advice := shell_advice(target):
            return f"{shown(target)} is not expanded", advice
    return None


def _idle_remap(pairs: list[tuple[str, str]], names: list[str], streams: list[str]) -> tuple[str, str] | None:
    if not names or any(name.endswith("/") or name == "." for name in names):
        return None  # files come back under names that only the job knows
    paths = [os.path.normpath(name) for name in (*names, *streams, *_SANDBOX_STREAMS) if name]
    arrivals = [f"{path}/" for path in (*paths, *map(os.path.basename, paths))]
    for source, _ in pairs:
        # A remap may name a file inside a listed directory, or the directory of a listed file.
        wanted = f"{os.path.normpath(source)}/"
        if is_checkable(source) and not any(
            wanted.startswith(one) or one.startswith(wanted) for one in arrivals
        ):
            cause = f"{shown(source)} is not among {_FILES}, so it is never renamed"
            return cause, "correct the name, or add it to that list"
    return None


def _pairs(remaps: str | None) -> list[tuple[str, str]]:
    """`+TransferOutputRemaps` is not checked until the job starts."""
    try:
        return remap_pairs(remaps or "")
    except ValueError:
        return []
