"""The statements of a DAG file, and their words."""

import re
from collections.abc import Iterator

from jobyard.submit.messages import MistakeError, shown

MAX_NUMBER = 2**31 - 1

QUOTED = "|".join(rf"{mark}[^{mark}\\]*+(?:\\.[^{mark}\\]*+)*{mark}" for mark in "\"'")
ESCAPE = re.compile(r"\\(.)")
_WORD = re.compile(rf"""\s*+(?:({QUOTED})(?!\S)|([^\s"']\S*+))\s*+""")
_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")
_COMMENTS = ("#", "//")


class Statements:
    """A cursor over a file's lines. Between two statements the caller may take a `block`."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = enumerate(lines, 1)

    def __iter__(self) -> Iterator[tuple[int, str]]:
        for number, written in self._lines:
            line = written.strip()
            if line and not line.startswith(_COMMENTS) and (line[-1] != "\\" or (line := self._joined(line))):
                yield number, line

    def _joined(self, first: str) -> str:
        pieces = [first[:-1]]
        for _, written in self._lines:
            line = written.strip()
            if line and not line.startswith(_COMMENTS):
                pieces.append(line.removesuffix("\\"))
                if line[-1] != "\\":
                    return " ".join(pieces).strip()
        return " ".join(pieces).strip()

    def block(self, closer: str) -> tuple[int, str, list[str]]:
        """The first line's number, the text up to the line that `closer` starts, and the words after it."""
        lines: list[str] = []
        for number, line in self._lines:
            rest = line.strip().removeprefix(closer)
            if line.lstrip().startswith(closer) and (closer == "}" or not rest[:1].strip()):
                return number - len(lines), "\n".join(lines), split_words(rest)
            lines.append(line)
        raise MistakeError("this description is never closed", f"end it with a line {shown(closer)}")


def keyword_of(word: str) -> str:
    """DAGMan minds neither case nor the difference between - and _."""
    return word.upper().replace("-", "_")


def split_words(text: str) -> list[str]:
    if '"' not in text and "'" not in text:
        return text.split()
    words, position = [], 0
    while position < len(text):
        word, position = _word_at(text, position)
        words.append(word)
    return words


def take_word(text: str) -> tuple[str, str]:
    """The first word, which is empty when there is none, and the text after it."""
    if not text:
        return "", ""
    word, end = _word_at(text, 0)
    return word, text[end:]


def _word_at(text: str, position: int) -> tuple[str, int]:
    found = _WORD.match(text, position)
    if not found:
        cause = f"the quote at {shown(text[position:].strip(), 60)} is not closed at the end of a word"
        raise MistakeError(cause, "close it, and put a space after it")
    word = found[2] or ESCAPE.sub(r"\1", found[1][1:-1])
    if not word:
        raise MistakeError("there is nothing between these quotes", "fill them or remove them")
    return word, found.end()


def number(word: str, meaning: str, least: int = -MAX_NUMBER, most: int = MAX_NUMBER) -> int:
    if not _NUMBER.fullmatch(word) or not least <= int(word) <= most:
        cause = f"{shown(word)} is not {meaning}" if word else f"{meaning} is missing"
        raise MistakeError(cause, f"write a whole number from {least} to {most}")
    return int(word)


def misfit(form: str, extra: str | None = None) -> MistakeError:
    """For a line that has too few words, or the word `extra`."""
    cause = "this line ends too soon" if extra is None else f"{shown(extra)} does not belong here"
    return MistakeError(cause, f"write `{form}`")


def exactly(count: int, text: str, form: str) -> list[str]:
    words = split_words(text)
    if len(words) != count:
        raise misfit(form, words[count] if len(words) > count else None)
    return words


def value_and_option(text: str, option: str, form: str) -> tuple[str, str | None]:
    """Reads `VALUE [OPTION VALUE]`."""
    words = split_words(text)
    if len(words) > 1 and keyword_of(words[1]) != option:
        raise misfit(form, words[1])
    if len(words) not in (1, 3):
        raise misfit(form, words[3] if len(words) > 3 else None)
    return words[0], words[2] if len(words) == 3 else None
