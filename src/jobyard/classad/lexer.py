"""Text to tokens."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jobyard.classad.syntax_error import ClassAdSyntaxError
from jobyard.classad.text import from_bytes, to_bytes
from jobyard.classad.values import ERROR, INT_MAX, INT_MIN, UNDEFINED, Scalar

CONSTANTS: dict[str, Scalar] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
WORD_OPERATORS = {"is": "=?=", "isnt": "=!="}
ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

_STRING = r'"(?>(?:[^"\\\0]++|\\[^\0])*)"'
_QUOTED_NAME = r"'(?>(?:[^'\\\0]++|\\[^\0])*)'"
_TOKEN = re.compile(
    rf"""(?P<blank>\s+|//[^\n]*\n|/\*.*?\*/)
    |(?P<word>[A-Za-z_]\w*)
    |(?P<number>0[xX][0-9a-fA-F]+(?:\.\d+(?:[eE][-+]?\d+)?)?|(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)
    |(?P<string>{_STRING}(?>(?:\s*{_STRING})*))
    |(?P<name>{_QUOTED_NAME}(?>(?:\s*{_QUOTED_NAME})*))
    |(?P<symbol>=\?=|=!=|>>>|<<|>>|[<>=!]=|&&|\|\||\?\s*:|/(?![/*])|[-+*%<>=!~&|^?:.,;()\[\]{{}}])""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_QUOTED_PART = re.compile(f"{_STRING}|{_QUOTED_NAME}")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)", re.DOTALL)


class Token(NamedTuple):
    """`kind` is "name", "number", "string", "constant", "end", or the operator or bracket itself."""

    kind: str
    text: str
    start: int
    end: int


def tokenize(text: str) -> Iterator[Token]:
    position = 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None:
            raise ClassAdSyntaxError(text, position, *_explain_stray(text, position))
        kind, content = str(match.lastgroup), match.group()
        if kind == "word":
            word = content.lower()
            kind = "constant" if word in CONSTANTS else WORD_OPERATORS.get(word, "name")
        elif kind == "symbol":
            kind = "".join(content.split())
        elif kind in ("string", "name"):
            content = _unquote(content)
            if "\0" in content:
                raise ClassAdSyntaxError(text, position, "a string holds a zero byte", "remove the `\\0`")
        if kind != "blank":
            yield Token(kind, content, position, match.end())
        position = match.end()
    yield Token("end", "", position, position)


def number_value(text: str, token: Token, sign: str = "") -> int | float:
    """The value of a number token. Like HTCondor, it reads hexadecimal and oversized integers as 0."""
    digits = token.text.lower()
    if digits.startswith("0x"):
        return hex_real(sign + digits) if "." in digits else 0
    if digits.endswith(".") or ".e" in digits:
        raise ClassAdSyntaxError(text, token.start, "no digit follows the decimal point", "write 5.0, not 5.")
    if not digits.isdigit():
        return float(sign + digits)
    if digits[0] == "0" and ("8" in digits or "9" in digits):
        raise ClassAdSyntaxError(text, token.start, "a number starts with 0", "drop the leading zero")
    significant = digits.lstrip("0")
    number = int(sign + significant) if 0 < len(significant) < 20 else 0
    return number if INT_MIN <= number <= INT_MAX else 0


def hex_real(digits: str) -> float:
    try:
        return float.fromhex(digits)
    except OverflowError:
        return float("-inf" if digits.startswith("-") else "inf")
    except ValueError:
        return 0.0


def _unquote(quoted: str) -> str:
    """The content of one or more adjacent quoted parts."""
    parts = (to_bytes(part[1:-1]) for part in _QUOTED_PART.findall(quoted))
    return from_bytes(b"".join(_ESCAPE.sub(_unescape, part) for part in parts))


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    if code[0] in b"01234567":
        return bytes([int(code, 8)])
    return ESCAPES.get(chr(code[0]), "").encode() or code


def _explain_stray(text: str, position: int) -> tuple[str, str]:
    char = text[position]
    if char in "\"'" and "\0" in text[position:]:
        return "a string holds a zero byte", "remove it"
    if char == '"':
        return "a string is not closed", 'end it with ", and write a backslash inside it as \\\\'
    if char == "'":
        return "a quoted attribute name is not closed", "end it with ', or use double quotes for a string"
    if char in "\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb":
        return "typographic quote", 'use the plain double quote (")'
    if text.startswith("/*", position):
        return "a comment is not closed", "end it with */"
    if char == "/":
        return "a // comment has no line end", "remove it, or write /* ... */"
    if char == "$":
        return "unexpected `$`", "only submit files expand $(NAME); name an attribute without it"
    shown = f"`{char}`" if char.isascii() and char.isprintable() else f"character U+{ord(char):04X}"
    return f"unexpected {shown}", "remove it, or put the text in double quotes"
