"""`if`, `elif`, `else` and `endif`."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from jobyard.submit.messages import MistakeError, Place, shown

LANGUAGE_VERSION = (25, 14, 1)  # the HTCondor release whose language this is

_WORDS = {"true": True, "yes": True, "false": False, "no": False, "": False}
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}


@dataclass
class _Branch:
    place: Place
    active: bool
    settled: bool
    """No later branch of this `if` can be taken."""
    has_else: bool = False


class Conditionals:
    """The `if` blocks that are open in one file."""

    def __init__(self) -> None:
        self._open: list[_Branch] = []

    @property
    def active(self) -> bool:
        return not self._open or self._open[-1].active

    def follow(self, keyword: str, condition: str, place: Place, holds: Callable[[str], bool]) -> None:
        if keyword in ("if", "elif") and not condition:
            raise MistakeError(f"{keyword} has no condition", f"write one, such as `{keyword} defined name`")
        if keyword in ("else", "endif") and condition and not condition.startswith("#"):
            raise MistakeError(f"{shown(condition)} follows {keyword}", "move it to a line of its own")
        if keyword == "if":
            self._open.append(_Branch(place, active=False, settled=not self.active))
        elif not self._open:
            raise MistakeError(f"{keyword} has no if before it", "add the if, or remove this line")
        branch = self._open[-1]
        if keyword == "endif":
            self._open.pop()
            return
        if branch.has_else:
            raise MistakeError(f"{keyword} comes after else", "put else last, or close the block with endif")
        branch.has_else = keyword == "else"
        branch.active = not branch.settled and (branch.has_else or holds(condition))
        branch.settled |= branch.active

    def check_closed(self) -> None:
        if self._open:
            raise self._open[-1].place.error("this if is never closed", "add endif after its last line")


def condition_holds(condition: str, is_defined: Callable[[str], bool]) -> bool:
    """`condition` has had its macros expanded."""
    negated = condition.startswith("!")
    return _holds(condition.removeprefix("!").strip(), is_defined) != negated


def _holds(condition: str, is_defined: Callable[[str], bool]) -> bool:
    text = condition.lower()
    if text in _WORDS:
        return _WORDS[text]
    if re.fullmatch(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)", text):
        return float(text) != 0
    if defined := re.fullmatch(r"defined(?:\s+(\S+))?", text):
        # After `defined $(name)` comes a value. It counts unless it is empty or could be a macro's name.
        name = defined[1] or ""
        return (
            is_defined(name) if re.fullmatch(r"\+?[a-z_][\w.]*", name) and name not in _WORDS else bool(name)
        )
    if version := re.fullmatch(r"version\s*([=!]=|[<>]=?)\s*([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})", text):
        wanted = tuple(map(int, version[2].split(".")))
        return bool(_COMPARISONS[version[1]](LANGUAGE_VERSION[: len(wanted)], wanted))
    raise MistakeError(
        f"{shown(condition)} is not a condition that `if` can test",
        "use true, false, a number, `defined name` or `version >= 9.0`; "
        "to compare, define `same = A == B` and write `if $INT(same)`",
    )
