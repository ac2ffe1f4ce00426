"""ClassAd expressions as submit files write them.

The ClassAd package is imported only when a value is more than a plain constant: most files have no
expression, and the import takes longer than reading them.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from jobyard.submit.messages import MistakeError, shown

if TYPE_CHECKING:
    from jobyard.classad import Expr

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_PLAIN_STRING = re.compile(r'"[^"\\]*"')
_BOOLEANS = {"true": True, "false": False}
_OPERATORS = re.compile(r'["=<>&|?(){}\[\]]|[-+*]$')
_SUM = re.compile(r"(0|[1-9][0-9]{0,8}) *([-+*]) *(0|[1-9][0-9]{0,8})")
# In a submit file a backslash is itself, unless it comes before a quote that does not end the text.
_LITERAL_BACKSLASH = re.compile(r'\\(?!"(?!\s*\Z))')


def to_value(text: str) -> Any:
    """The JSON form: a number, string or boolean, or else {"expr": ...}."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _PLAIN_STRING.fullmatch(text):
        return text[1:-1]
    if len(text) <= 5 and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    from jobyard.classad import to_json

    expr = _parse(text)
    value = to_json(expr)
    return value if isinstance(value, int | float | str) else {"expr": _spell(expr)}


def custom_value(text: str) -> Any:
    """`to_value` for a `+Name`, whose writer often means a string."""
    try:
        return to_value(text)
    except MistakeError as mistake:
        if not _OPERATORS.search(text) and any(map(str.isalpha, text)):
            mistake.advice = "put a string in double quotes: " + shown(f'"{text}"')
        raise


def evaluate(text: str, **attributes: Any) -> int | float | str | None:
    """The value now, or None when it is not a number, string or boolean."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if simple := _SUM.fullmatch(text):  # `$(Process) + 1`, which a large sweep evaluates for every job
        left, right = int(simple[1]), int(simple[3])
        return left + right if simple[2] == "+" else left - right if simple[2] == "-" else left * right
    from jobyard import classad

    value = classad.evaluate(_parse(text), classad.ClassAd(attributes))
    return value if isinstance(value, int | float | str) else None


def evaluate_to_text(text: str) -> str:
    from jobyard import classad

    value = classad.evaluate(_parse(text))
    return value if isinstance(value, str) else classad.format_value(value)


def references(text: str) -> frozenset[str]:
    """The lower-cased names that the expression reads."""
    from jobyard import classad

    return classad.references(_parse(text))


def job_attributes(text: str) -> dict[str, bool]:
    """The names sought in the job's ad, as written, each with whether the text allows for its absence."""
    from jobyard.classad import AdExpr, Attribute, walk
    from jobyard.classad.scopes import SCOPE_NAMES

    nodes = list(walk(_parse(text)))
    local = {name.lower() for node in nodes if isinstance(node, AdExpr) for name, _ in node.entries}
    tested = {one.name.lower() for node in nodes for one in _tested(node) if isinstance(one, Attribute)}
    return {
        node.name: node.name.lower() in tested
        for node in nodes
        if isinstance(node, Attribute)
        and (node.base is None or (isinstance(node.base, Attribute) and node.base.name.lower() == "my"))
        and node.name.lower() not in local
        and node.name.lower() not in SCOPE_NAMES
    }


def _tested(node: Expr) -> tuple[Expr, ...]:
    """The operands that the node tests for being undefined."""
    from jobyard.classad import UNDEFINED, Binary, Call, Fallback, Literal

    if isinstance(node, Fallback):
        return node.operands[:-1]
    if isinstance(node, Call) and node.name.lower() == "isundefined":
        return node.args
    return node.children() if isinstance(node, Binary) and Literal(UNDEFINED) in node.children() else ()


def operand(text: str, operator: str) -> str:
    """The expression's ad spelling, in parentheses if `&&` or `||` would otherwise split it."""
    from jobyard.classad import Conditional, Logical

    expr = _parse(text)
    looser = isinstance(expr, Conditional) or (
        isinstance(expr, Logical) and (expr.op, operator) == ("||", "&&")
    )
    return f"({_spell(expr)})" if looser else _spell(expr)


def _spell(expr: Expr) -> str:
    from jobyard.classad import unparse

    return unparse(expr, old=True)


def _parse(text: str) -> Expr:
    from jobyard.classad import ClassAdSyntaxError, parse

    try:
        return parse(_LITERAL_BACKSLASH.sub(r"\\\\", text))
    except ClassAdSyntaxError as error:
        raise MistakeError(f"{shown(text)} is not a valid expression: {error.cause}", error.advice) from None
