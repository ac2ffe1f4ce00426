"""Finds the macros in a value, once, so that expanding it for many jobs is only joining."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from jobyard.submit.functions import FUNCTION_NAME
from jobyard.submit.limits import MAX_MACRO_DEPTH, check_length
from jobyard.submit.messages import MistakeError


class Reference(NamedTuple):
    """`$(name)` or `$(name:default)`."""

    name: "Template"
    default: "Template | None"


class Call(NamedTuple):
    """`$FUNCTION(body)`."""

    function: str
    body: "Template"


Template: TypeAlias = tuple[str | Reference | Call, ...]

# `$$` is matched so that it is stepped over: `$$(...)` waits until the job has a machine.
_OPENING = re.compile(rf"\$(?:\$|({FUNCTION_NAME})?\()")
_NAME_CHARACTERS = re.compile(r"[A-Za-z0-9_.]*")


@lru_cache(maxsize=1024)
def compile_template(text: str) -> Template:
    return _Compiler(text).template(0, len(text), 0) if "$" in text else (text,)


def replace_references(text: str, key: str, earlier: str | None) -> str:
    """Writes the earlier value of `key` in place of `$(key)`, which is how a definition extends itself."""
    pieces, done, length = [], 0, len(text)
    for start, default, end in _references_to(text, key):
        value = earlier or default
        check_length(length := length + len(value) - (end - start))
        pieces += [text[done:start], value]
        done = end
    return "".join([*pieces, text[done:]]).strip()


def refers_to(text: str, key: str) -> bool:
    return any(_references_to(text, key))


def _references_to(text: str, key: str) -> Iterator[tuple[int, str, int]]:
    if "$(" not in text or f"$({key}" not in text.lower():
        return
    closing, done = _pair_parentheses(text), 0
    for found in re.finditer(rf"\$\$|\$(\(){re.escape(key)}(?=[:)])", text, re.IGNORECASE | re.ASCII):
        if found[1] and found.start() >= done and (end := closing.get(found.start(1))):
            done = end + 1
            yield found.start(), text[found.end() + 1 : end], done


def _pair_parentheses(text: str) -> dict[int, int]:
    closing, open_ones = {}, []
    for found in re.finditer(r"[()]", text):
        if found[0] == "(":
            open_ones.append(found.start())
        elif open_ones:
            closing[open_ones.pop()] = found.start()
    return closing


class _Compiler:
    def __init__(self, text: str) -> None:
        self._text = text
        self._closing = _pair_parentheses(text)

    def template(self, start: int, end: int, depth: int) -> Template:
        if depth > MAX_MACRO_DEPTH:
            raise MistakeError(f"macros nest more than {MAX_MACRO_DEPTH} deep", "write the value more simply")
        parts: list[str | Reference | Call] = []
        position = start
        while opening := _OPENING.search(self._text, position, end):
            position = opening.end()
            if macro := self._macro(opening, depth + 1):
                parts += [self._text[start : opening.start()], macro]
                start = position = self._closing[position - 1] + 1
        return tuple(part for part in (*parts, self._text[start:end]) if part)

    def _macro(self, opening: re.Match[str], depth: int) -> Reference | Call | None:
        """None for what only looks like a macro, such as a shell's `$(date +%s)`."""
        start = opening.end()
        if (end := self._closing.get(start - 1)) is None:
            return None
        if opening[1]:
            return Call(opening[1], self.template(start, end, depth))
        name_end = self._name_end(start, end)
        if name_end == end:
            return Reference(self.template(start, end, depth), None)
        if self._text[name_end] == ":":
            return Reference(self.template(start, name_end, depth), self.template(name_end + 1, end, depth))
        return None

    def _name_end(self, position: int, end: int) -> int:
        """A name may be built from other macros, as in `$(size_$(Item))`."""
        while True:
            letters = _NAME_CHARACTERS.match(self._text, position, end)
            assert letters is not None
            inner = _OPENING.match(self._text, letters.end(), end)
            if not inner or inner.end() - 1 not in self._closing:
                return letters.end()
            position = self._closing[inner.end() - 1] + 1
