"""The names that logs are given when they are rotated."""

import re

_DATE = r"[._-]\d{4}-?\d\d-?\d\d[\dTZ._:-]{0,20}"
_SUFFIXED = re.compile(rf"(.+?)(?:\.old|\.bak|\.\d{{1,7}}|{_DATE})", re.DOTALL)
_INFIXED = re.compile(rf"(.+?)(?:\.old|{_DATE})(\.[A-Za-z]+)", re.DOTALL)
_COUNTED = re.compile(r"\.(\d{1,7})(?:\.[A-Za-z]+)?\Z")


def original_name(name: str) -> str | None:
    """`job.log`, given such as `job.log.1`, `job.log.old`, `job.log-20261225` or `job-20261225.log`."""
    found = _SUFFIXED.fullmatch(name) or _INFIXED.fullmatch(name)
    return "".join(found.groups()) if found else None


def oldest_first(path: str) -> tuple[int, str]:
    """Counts go up with age, and dates down."""
    counted = _COUNTED.search(path)
    return -int(counted[1]) if counted else 0, path


def scheme(live: str, rotated: str) -> re.Pattern[str]:
    """The paths that differ from `rotated` only in the numbers which rotation added to `live`."""
    start = _shared(live, rotated)
    end = len(rotated) - _shared(live[start:][::-1], rotated[start:][::-1])
    added = r"\d+".join(map(re.escape, re.split(r"\d+", rotated[start:end])))
    return re.compile(re.escape(rotated[:start]) + added + re.escape(rotated[end:]))


def _shared(one: str, other: str) -> int:
    most = min(len(one), len(other))
    return next((at for at in range(most) if one[at] != other[at]), most)
