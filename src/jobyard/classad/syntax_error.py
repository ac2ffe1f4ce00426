"""The error for text that is not an expression."""

from jobyard.errors import InputError
from jobyard.printable import blanked

_CONTEXT = 30


class ClassAdSyntaxError(InputError):
    """`cause` says what is wrong at `offset` (in characters, from 0), and `advice` what to do about it."""

    def __init__(self, text: str, offset: int, cause: str, advice: str) -> None:
        super().__init__(text, offset, cause, advice)
        self.text = text
        self.offset = offset
        self.cause = cause
        self.advice = advice

    def __str__(self) -> str:
        line_start = self.text.rfind("\n", 0, self.offset) + 1
        line = self.text[line_start:].partition("\n")[0]
        column = self.offset - line_start
        place = f"column {column + 1}"
        if "\n" in self.text:
            line_number = self.text.count("\n", 0, self.offset) + 1
            place = f"line {line_number}, {place}"
        start, end = max(0, column - _CONTEXT), column + _CONTEXT
        shown = blanked(line[start:end])
        excerpt = ("..." if start else "") + shown + ("..." if end < len(line) else "")
        return f"{self.cause} at {place} of `{excerpt}`; {self.advice}"
