"""SUMMARY.txt: what a person reads first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from jobyard.units import plural

from .manifest import GAPS, MANIFEST, Entry, Manifest

_MOST_PATHS = 4
_MOST_LINES = 30


def render(manifest: Manifest) -> str:
    return "".join(_printable(line) + "\n" for line in _lines(manifest))


def _printable(line: str) -> str:
    """What a site wrote can neither move the cursor nor forge a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)


def _lines(manifest: Manifest) -> Iterator[str]:
    yield f"Snapshot of {', '.join(manifest.systems) or 'a host with no batch system'}"
    facts = [f"Taken at {manifest.taken_at}"]
    if manifest.as_root is not None:
        facts.append("as root" if manifest.as_root else "without root")
    if manifest.days is not None:
        facts.append(
            "with today's logs" + f" and those of {plural(manifest.days, 'day')} before" * bool(manifest.days)
        )
    yield f"{', '.join(facts)}; jobyard {manifest.version}"
    jobs = [f"{system}: {_counts(manifest, system)}" for system in manifest.systems]
    problems = [f"{problem.system}: {problem.text}" for problem in manifest.problems]
    missing = _grouped([entry for entry in manifest.entries if entry.status in GAPS])
    withheld = _grouped([entry for entry in manifest.entries if entry.status == "withheld"])
    if len(missing) and manifest.as_root is False and any("permission denied" in line for line in missing):
        missing.append("Take it as root to get what was denied.")
    for heading, lines in (
        ("Jobs", jobs),
        ("What looks wrong", problems or ["Nothing was found."]),
        ("What is missing", missing or ["Nothing."]),
        ("Left out on purpose", withheld),
    ):
        if lines:
            yield from ("", heading, *(f"  {line}" for line in lines))


def _counts(manifest: Manifest, system: str) -> str:
    counts = manifest.job_counts.get(system)
    if counts is None:
        return "unknown"
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count) or "none"


def _grouped(entries: list[Entry]) -> list[str]:
    """Forty commands fail for one reason when a server is down."""
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for entry in entries:
        said = entry.stderr.strip().partition("\n")[0] if entry.status == "failed" else ""
        groups[entry.system, said if 0 < len(said) <= 200 else entry.reason].append(entry.path)
    lines = []
    for (system, reason), paths in list(groups.items())[:_MOST_LINES]:
        more = f" and {len(paths) - _MOST_PATHS:,} more" if len(paths) > _MOST_PATHS else ""
        lines += [f"{system}: {reason}", f"    {', '.join(paths[:_MOST_PATHS])}{more}"]
    return lines + [f"{MANIFEST} lists more."] * (len(groups) > _MOST_LINES)
