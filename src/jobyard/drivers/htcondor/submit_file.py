"""Writes the submit file of one cluster, in which no text of a job's is taken for a macro."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from jobyard.words import join_words

Settings = dict[str, str]
"""Commands and `MY.` attributes, with the values that HTCondor should have after expanding macros."""

_SETTING = re.compile(r"\s*(\+?[A-Za-z_][\w.]*)\s*=([^\r\n\0]*)", re.ASCII)
_MACRO_START = re.compile(r"(?<!\$)\$(?=\w*\()", re.ASCII)  # `$$(` is left for the match to fill in
_OPEN_END = re.compile(r"\$\w*(\(\w*)?\Z", re.ASCII)
# There is no escape for a line break, and what the escape for $ gives is searched for that escape again.
_NO_ESCAPE = re.compile(r"[\r\n]|\$\(dollar\b|\$\$\$\w*\(", re.I | re.ASCII)
_NOTHING = "$(jobyard_nothing)"


def fits_a_line(text: str, is_bare: bool = False) -> bool:
    """A value that has no quotes around it is trimmed."""
    return not _NO_ESCAPE.search(text) and not (is_bare and text != text.strip())


def quoted_words(words: Iterable[str]) -> str:
    """For `arguments` and `environment`."""
    return '"' + join_words(words).replace('"', '""') + '"'


def split_line(line: str) -> tuple[str, str]:
    """A line that a person wrote for a submit file. Raises ValueError if it is not NAME = VALUE."""
    if not (found := _SETTING.fullmatch(line)):
        raise ValueError("it is not one line of the form NAME = VALUE")
    name = found[1]
    return f"MY.{name[1:]}" if name.startswith("+") else name, found[2].strip()


def render(jobs: list[Settings], last: list[tuple[str, str]]) -> str:
    """The jobs have the same commands. `last` overrides them, and may use macros.

    What differs between jobs is in numbered macros, since a list of items cannot hold every text.
    """
    lines: list[str] = []
    own: list[str] = []
    for number, name in enumerate(jobs[0]):
        values = [_escaped(job[name]) for job in jobs]
        if len(set(values)) == 1:
            lines.append(_line(name, values[0]))
            continue
        common = _common_start(values)
        lines.append(_line(name, f"{common}$(jobyard_{number}_$(Process))"))
        own += (_line(f"jobyard_{number}_{proc}", value[len(common) :]) for proc, value in enumerate(values))
    lines += (_line(name, value) for name, value in last)
    return "\n".join([*lines, *own, f"queue {len(jobs)}", ""])


def _common_start(values: list[str]) -> str:
    """A macro's value is trimmed, so the cut is never before a blank; nor is it inside a macro."""
    common = os.path.commonprefix(values)  # noqa: RUF071
    while common and (_OPEN_END.search(common) or any(v[len(common) :][:1].isspace() for v in values)):
        common = common[:-1]
    return common


def _escaped(text: str) -> str:
    if found := _NO_ESCAPE.search(text):
        raise ValueError(f"HTCondor cannot be given the {found[0]!r} in {text[:80]!r}")
    return _MACRO_START.sub("$(DOLLAR)", text)


def _line(name: str, value: str) -> str:
    """A backslash at its end would join the next line to it."""
    return f"{name} = {value}{_NOTHING}" if value.endswith("\\") else f"{name} = {value}"
