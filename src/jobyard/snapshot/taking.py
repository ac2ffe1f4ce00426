"""Takes a snapshot, or cleans one: collect or unpack, take out secrets, clean, pack, and only then rename."""

from __future__ import annotations

import errno
import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from jobyard.errors import InputError, UnavailableError

from . import summary
from .collect.tasks import USUAL_SECONDS
from .manifest import GAPS, SUMMARY, SYSTEMS, Manifest
from .packing import pack
from .scratch import removed_afterwards, work_folder
from .secrets import Redact, Secrets

if TYPE_CHECKING:
    from .clean.aliases import AliasMap

USUAL_DAYS = 5
MOST_DAYS = 10_000
MOST_SECONDS = 86_400

PathLike = str | os.PathLike[str]
OnProgress = Callable[[str, int, int], None]


class SnapshotProblem(TypedDict):
    system: str
    text: str


class SnapshotGap(TypedDict):
    system: str
    path: str
    reason: str


class SnapshotReport(TypedDict):
    """What was written. The texts are those in the archive, so they have aliases if it is obfuscated."""

    path: str
    size: int
    obfuscated: bool
    map: str | None
    systems: list[str]
    job_counts: dict[str, dict[str, int]]
    """By system and state. A system whose jobs are unknown is left out."""
    problems: list[SnapshotProblem]
    missing: list[SnapshotGap]
    summary: str


def take_snapshot(
    output: PathLike | None = None,
    *,
    systems: Iterable[str] = (),
    days: int = USUAL_DAYS,
    pids: Iterable[int] = (),
    timeout: float = USUAL_SECONDS,
    obfuscate: bool = False,
    map_file: PathLike | None = None,
    on_progress: OnProgress | None = None,
) -> SnapshotReport:
    """Writes a support archive of `systems`, or of all that are found. What cannot be had is listed in it.

    `on_progress` is given a stage, how much of it is done, and its total, which is 0 if unknown.
    """
    from .collect.gathering import Wanted, gather

    wanted = Wanted([systems] if isinstance(systems, str) else list(systems), days, list(pids), timeout)
    for system in wanted.systems:
        if system not in SYSTEMS:
            raise InputError(f"{system!r} is not a system\n  choose from {', '.join(SYSTEMS)}")
    if not 0 <= days <= MOST_DAYS:
        raise InputError(f"the days of logs must be from 0 to {MOST_DAYS:,}, not {days}")
    if not 0 < timeout <= MOST_SECONDS:
        raise InputError(f"the timeout must be over 0 and at most {MOST_SECONDS:,} seconds, not {timeout}")
    if map_file is not None and not obfuscate:
        raise InputError("a map is of use only when names are replaced\n  add --obfuscate")
    making = _Making(output, obfuscate, map_file, on_progress)
    with making.workplace() as work:
        folder, staging, secrets = work / "collected", work / "staging", Secrets()
        folder.mkdir()
        staging.mkdir()
        manifest, redactions = gather(
            wanted, folder, staging, secrets, partial(making.progress, "collecting")
        )
        return making.finish(work, folder, manifest, secrets, redactions)


def clean_snapshot(
    source: PathLike,
    output: PathLike | None = None,
    *,
    map_file: PathLike | None = None,
    on_progress: OnProgress | None = None,
) -> SnapshotReport:
    """Writes an obfuscated copy of an archive or a directory, which may be pbs_snapshot's."""
    from .adopting import adopt

    making = _Making(output, True, map_file, on_progress)
    for written in filter(None, (making.output, making.map_file)):
        if _is_same(written, Path(source)):
            raise InputError(
                f"{written} is the snapshot to be cleaned, and would be lost\n  give another name"
            )
    with making.workplace() as work:
        folder, manifest = adopt(Path(source), work / "unpacked", making.counter("unpacking", 0))
        return making.finish(work, folder, manifest, Secrets(), {})


def reveal_names(text: str, map_file: PathLike) -> str:
    """Puts the real names back in the place of their aliases."""
    from .clean.aliases import AliasMap

    if not os.path.exists(map_file):
        raise InputError(f"{os.fspath(map_file)}: no such file\n  the map was written beside the archive")
    data = text.encode("utf-8", "surrogateescape")
    return AliasMap.load(Path(map_file)).reveal(data).decode("utf-8", "surrogateescape")


def _is_same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _check_writable(path: Path) -> None:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file\n  give the name of a file to write")
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        kind = UnavailableError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
        raise kind(f"cannot write {path}: {error.strerror}\n  choose another directory") from None


class _Making:
    """All that can be refused is refused here, before anything is collected."""

    def __init__(
        self,
        output: PathLike | None,
        obfuscate: bool,
        map_file: PathLike | None,
        on_progress: OnProgress | None,
    ) -> None:
        self.progress: OnProgress = on_progress or (lambda stage, done, total: None)
        self._top = time.strftime("snapshot_%Y%m%d_%H_%M_%S")
        self.output = Path(output or ".")
        if os.path.isdir(self.output) or os.fspath(output or "").endswith("/"):
            names = (self.output / f"{self._top}{f'_{n}' * (n > 1)}.tgz" for n in range(1, 1000))
            self.output = next(name for name in names if not os.path.lexists(name))
        _check_writable(self.output)
        if self.output.name.endswith(".map.json"):
            raise InputError(f"{self.output} is named like a map, which must never be sent\n  end it in .tgz")
        self.map_file: Path | None = None
        self._aliases: AliasMap | None = None
        if obfuscate:
            from .clean import aliases

            stem = self.output.name.removesuffix(".tgz").removesuffix(".tar.gz")
            self.map_file = Path(map_file or self.output.with_name(f"{stem}.map.json"))
            if _is_same(self.map_file, self.output):
                raise InputError(f"{self.output} cannot be both the archive and the map")
            _check_writable(self.map_file)
            self._aliases = aliases.AliasMap.load(self.map_file)

    @contextmanager
    def workplace(self) -> Iterator[Path]:
        try:
            with work_folder() as work:
                yield work
        except OSError as error:
            advice = "set TMPDIR to a disk with room, or ask for fewer --days"
            raise UnavailableError(
                f"cannot write temporary files: {error.strerror or error}\n  {advice}"
            ) from None

    def counter(self, stage: str, total: int) -> Callable[[int], None]:
        done = 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            self.progress(stage, done, total)

        return advance

    def finish(
        self, work: Path, folder: Path, manifest: Manifest, secrets: Secrets, redactions: Mapping[str, Redact]
    ) -> SnapshotReport:
        total = sum(entry.size or 0 for entry in manifest.entries)
        secrets.remove(folder, manifest, redactions, self.counter("removing secrets", total))
        if self._aliases is None:
            _add_digests(folder, manifest, self.counter("digesting", total))
        manifest.write(folder)
        (folder / SUMMARY).write_text(summary.render(manifest), "utf-8")
        if self._aliases is not None:
            from .clean.cleaning import obfuscate

            source, folder = folder, work / "cleaned"
            manifest = obfuscate(source, folder, self._aliases, progress=self.progress)
        return {
            "path": str(self.output),
            "size": self._write(folder),
            "obfuscated": manifest.obfuscated,
            "map": str(self.map_file) if self.map_file else None,
            "systems": manifest.systems,
            "job_counts": manifest.job_counts,
            "problems": [{"system": problem.system, "text": problem.text} for problem in manifest.problems],
            "missing": [
                {"system": entry.system, "path": entry.path, "reason": entry.reason}
                for entry in manifest.entries
                if entry.status in GAPS
            ],
            "summary": (folder / SUMMARY).read_text("utf-8", "backslashreplace"),
        }

    def _write(self, folder: Path) -> int:
        writing = self.output
        try:
            descriptor, name = tempfile.mkstemp(prefix=".jobyard-", dir=self.output.parent)
            with removed_afterwards(Path(name).absolute()), open(descriptor, "wb") as archive:
                os.fchmod(descriptor, 0o600)
                pack(folder, self._top, archive, partial(self.progress, "packing"))
                archive.flush()
                os.fsync(descriptor)
                if self._aliases is not None and self.map_file:  # an archive is of little use without it
                    writing = self.map_file
                    self._aliases.save(self.map_file)
                    writing = self.output
                os.replace(name, self.output)
                return archive.tell()
        except OSError as error:
            advice = "make room, or choose another directory"
            raise UnavailableError(f"cannot write {writing}: {error.strerror}\n  {advice}") from None


def _add_digests(folder: Path, manifest: Manifest, advance: Callable[[int], None]) -> None:
    for index, entry in enumerate(manifest.entries):
        if entry.size is not None:
            with open(folder / entry.path, "rb") as file:
                manifest.entries[index] = replace(
                    entry, sha256=hashlib.file_digest(file, "sha256").hexdigest()
                )
            advance(entry.size)
