"""`manifest.json`: what a snapshot holds, what it lacks and why, and what looked wrong."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

from jobyard.errors import InputError

FORMAT = 1
MANIFEST = "manifest.json"
SUMMARY = "SUMMARY.txt"
SYSTEMS = ("jobyard", "pbs", "htcondor", "slurm")
HOST = "host"

# `absent` is nothing to collect, and `withheld` is left out on purpose. Neither is a gap.
Status = Literal["ok", "failed", "timed-out", "truncated", "skipped", "absent", "withheld"]
GAPS = ("failed", "timed-out", "truncated", "skipped")

T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    """One command or file. `sha256` and `size` are those of the packed file, and None if there is none."""

    path: str
    system: str
    status: Status = "ok"
    reason: str = ""
    command: str | None = None
    source: str | None = None
    exit_code: int | None = None
    stderr: str = ""
    seconds: float = 0.0
    size: int | None = None
    sha256: str | None = None


@dataclass(frozen=True)
class Problem:
    """Something that looks wrong."""

    system: str
    text: str


@dataclass
class Manifest:
    taken_at: str
    version: str
    systems: list[str]
    utc_offset: int | None = None
    days: int | None = None
    as_root: bool | None = None
    obfuscated: bool = False
    job_counts: dict[str, dict[str, int]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)

    def write(self, folder: Path) -> None:
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=1, ensure_ascii=False)
        (folder / MANIFEST).write_text(text + "\n", "utf-8", "backslashreplace")

    @classmethod
    def read(cls, folder: Path) -> Manifest | None:
        """None for a snapshot that has no manifest, as pbs_snapshot's."""
        try:
            stored = json.loads((folder / MANIFEST).read_bytes())
            if stored["format"] > FORMAT:
                raise InputError(
                    f"the snapshot has format {stored['format']}, and this jobyard reads up to {FORMAT}\n"
                    "  use a newer jobyard"
                )
            manifest = _build(cls, stored)
            manifest.entries = [_build(Entry, entry) for entry in stored["entries"]]
            manifest.problems = [_build(Problem, problem) for problem in stored["problems"]]
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"the snapshot's {MANIFEST} is damaged: {error!r}") from None
        return manifest


def _build(kind: type[T], stored: Any) -> T:
    return kind(**{f.name: stored[f.name] for f in fields(kind) if f.name in stored})  # type: ignore[arg-type]
