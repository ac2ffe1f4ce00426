"""`manifest.json`: what a snapshot holds, what it lacks and why, and what looked wrong."""

from __future__ import annotations

import functools
import json
from dataclasses import asdict, dataclass, field, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from jobyard.errors import InputError

FORMAT = 1
MANIFEST = "manifest.json"
SUMMARY = "SUMMARY.txt"
SYSTEMS = ("jobyard", "pbs", "htcondor", "slurm")
HOST = "host"

# `absent` is nothing to collect, and `withheld` is left out on purpose. Neither is a gap.
Status = Literal["ok", "failed", "timed-out", "truncated", "skipped", "absent", "withheld"]
GAPS = ("failed", "timed-out", "truncated", "skipped")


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
            manifest: Manifest = _build(cls, stored)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"the snapshot's {MANIFEST} is damaged: {error!r}") from None
        return manifest


def _build(kind: Any, stored: Any) -> Any:
    """A value of the annotated type. A manifest may come from anyone, and later formats may add keys."""
    origin, parts = get_origin(kind), get_args(kind)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(stored, dict):
        return kind(**{name: _build(part, stored[name]) for name, part in _types_in(kind) if name in stored})
    if origin is list and isinstance(stored, list):
        return [_build(parts[0], item) for item in stored]
    if origin is dict and isinstance(stored, dict):
        return {key: _build(parts[1], item) for key, item in stored.items()}
    if origin is UnionType:
        return None if stored is None else _build(parts[0], stored)
    if (
        type(stored) is kind
        or (kind, type(stored)) == (float, int)
        or (origin is Literal and stored in parts)
    ):
        if isinstance(stored, str):
            stored.encode("utf-8", "surrogateescape")  # a lone surrogate could not be written again
        return stored
    raise TypeError(f"{stored!r:.40} is out of place")


@functools.cache
def _types_in(kind: Any) -> list[tuple[str, Any]]:
    return list(get_type_hints(kind).items())
