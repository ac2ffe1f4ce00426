"""Guesses what the writer meant when the parser meets a token that it cannot use."""

from jobyard.classad.lexer import Token
from jobyard.printable import blanked

_MISSPELT_OPERATORS = {"===": "=?=", "!==": "=!=", "<>": "!=", "=<": "<=", "=>": ">="}
_WORDS = {"and": "&&", "or": "||", "not": "!", "eq": "==", "ne": "!=", "in": "member(value, list)"}
_SIZE_UNITS = {prefix + suffix for prefix in "kmgt" for suffix in ("", "b", "ib")}


def diagnose(text: str, previous: Token | None, token: Token, expected: str) -> tuple[int, str, str]:
    """The offset, cause and advice for an unexpected token."""
    for start in (previous.start if previous else token.start, token.start):
        for wrong, right in _MISSPELT_OPERATORS.items():
            if text.startswith(wrong, start):
                return start, f"`{wrong}` is not an operator", f"write `{right}`"
    if token.kind == "=":
        return token.start, "`=` does not compare", "write `==`, or `=?=` to compare exactly"
    for word in (token, previous):
        if word and word.kind == "name" and word.text.lower() in _WORDS:
            return word.start, f"`{word.text}` is not an operator", f"write `{_WORDS[word.text.lower()]}`"
    if previous and previous.kind == "number" and token.kind == "name":
        if token.text.lower() in _SIZE_UNITS:
            advice = "write a plain number: memory is in MiB (2G is 2048) and disk in KiB"
            return token.start, "numbers take no units", advice
        if previous.end == token.start:
            return token.start, "numbers take no units", "write a plain number: times are in seconds"
    if token.kind == "end":
        if previous is None:
            return token.start, "the expression is empty", "write one, such as `JobStatus == 2`"
        return token.start, "the expression ends too soon", f"add {expected}"
    shown = blanked(text[token.start : token.end][:20])
    return token.start, f"unexpected `{shown}`", f"put {expected} there"
