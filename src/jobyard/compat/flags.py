"""HTCondor's style of command line: one dash or two, abbreviations, and `:qualifiers`."""

from __future__ import annotations

from jobyard.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class Flag:
    """Described as its help shows it: `-lim[it] N`, `-w[ide][:WIDTH]`, `-af ATTR...`.

    What stands before the brackets is the shortest abbreviation.
    """

    def __init__(self, usage: str, summary: str, *, same_as: str = "", is_ignored: bool = False) -> None:
        self.usage, self.summary, self.is_ignored = usage, summary, is_ignored
        spelling, *self.placeholders = usage.split()
        spelling, self.takes_qualifier, _ = spelling[1:].partition("[:")
        self._shortest, _, rest = spelling.partition("[")
        self.spelling = self._shortest + rest.removesuffix("]")
        self.name = same_as or self.spelling

    def answers_to(self, typed: str) -> bool:
        return typed.startswith(self._shortest) and self.spelling.startswith(typed)


def ignored(usage: str, reason: str) -> Flag:
    return Flag(usage, f"has no effect: {reason}", is_ignored=True)


class Given:
    """One use of a flag."""

    def __init__(self, flag: Flag, qualifier: str, values: list[str]) -> None:
        self.flag, self.name, self.qualifier, self.values = flag, flag.name, qualifier, values


class Arguments:
    def __init__(self, command: str, flags: Sequence[Flag], words: list[str], any_case: bool = False) -> None:
        self.command = command
        self._any_case = any_case
        self.given: list[Given] = []
        self.operands: list[str] = []
        pending = words[::-1]
        while pending:
            word = pending.pop()
            if _is_flag(word):
                self.given.append(self._take(word, flags, pending))
            else:
                self.operands.append(word)

    def _take(self, word: str, flags: Sequence[Flag], pending: list[str]) -> Given:
        typed, _, qualifier = word[1:].removeprefix("-").partition(":")
        typed = typed.lower() if self._any_case else typed
        flag = next((flag for flag in flags if flag.answers_to(typed)), None)
        if flag is None or (qualifier and not flag.takes_qualifier):
            raise InputError(f"unrecognized argument {word:.80}\n  {self._hint(typed, flags)}")
        values: list[str] = []
        if flag.usage.endswith("..."):
            while pending and not _is_flag(pending[-1]):
                values.append(pending.pop())
        else:
            values += (pending.pop() for _ in flag.placeholders if pending)
        if len(values) < len(flag.placeholders):
            raise InputError(f"-{flag.spelling} needs {' '.join(flag.placeholders)}")
        return Given(flag, qualifier, values)

    def _hint(self, typed: str, flags: Sequence[Flag]) -> str:
        import difflib

        spellings = [flag.spelling for flag in flags]
        close = [spelling for spelling in spellings if typed and spelling.startswith(typed)]
        close = close or difflib.get_close_matches(typed.lower(), spellings, 1, 0.75)
        listed = f"`{self.command} -help` lists the flags that jobyard's {self.command} has"
        return f"did you mean -{' or -'.join(close)}?" if close else listed

    def __contains__(self, name: str) -> bool:
        return self.last(name) is not None

    def last(self, *names: str) -> Given | None:
        """Of flags that exclude each other, the last one wins."""
        return next((given for given in reversed(self.given) if given.name in names), None)

    def values(self, name: str) -> list[str]:
        return [value for given in self.given if given.name == name for value in given.values]

    def value(self, name: str) -> str | None:
        return next(reversed(self.values(name)), None)

    def number(self, name: str) -> int | None:
        text = self.value(name)
        return None if text is None else whole_number(f"-{name}", text)


def whole_number(flag: str, text: str) -> int:
    if not text.isascii() or not text.isdigit() or len(text) > 18:
        raise InputError(f"{flag} needs a whole number, not {text!r:.80}")
    return int(text)


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"
