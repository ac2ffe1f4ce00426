"""Advice for a path that only a shell would expand."""

import re

_TILDE = re.compile(r"(?:^|/)~(?:/|$)")
# Capitals only: `$Process` is a macro without its parentheses.
_VARIABLE = re.compile(r"\$(?:([A-Z_][A-Z0-9_]*)\b|\{([A-Z_][A-Z0-9_]*)\})")


def shell_advice(path: str) -> str | None:
    if _TILDE.search(path):
        return "write $ENV(HOME) in place of ~"
    if variable := _VARIABLE.search(path):
        return f"write $ENV({variable[1] or variable[2]}) in place of {variable[0]}"
    return None
