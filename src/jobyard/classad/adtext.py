"""Whole ads from text."""

import json

from jobyard.classad.ad import ClassAd
from jobyard.classad.jsonform import from_json, to_json
from jobyard.classad.nodes import AdExpr, Attribute, Expr
from jobyard.classad.parser import parse
from jobyard.classad.syntax_error import ClassAdSyntaxError
from jobyard.errors import InputError
from jobyard.printable import spelt_out


def parse_ad(text: str) -> ClassAd:
    """Read `[a = 1; b = 2]`, lines of `a = 1`, or a JSON object. Raises InputError for anything else."""
    opener = text.lstrip()[:1]
    if opener == "{":
        return _from_json_object(text)
    entries = _bracketed(text) if opener == "[" else _lines(text)
    return ClassAd({name: to_json(expr) for name, expr in entries})


def _from_json_object(text: str) -> ClassAd:
    try:
        ad = json.loads(text)
    except (ValueError, RecursionError) as problem:
        raise InputError(f"the ad is not valid JSON ({problem}); mend it, or write [a = 1; b = 2]") from None
    for name, value in ad.items():
        try:
            from_json(value)
        except InputError as problem:
            raise InputError(f"attribute {spelt_out(name[:100])}: {problem}") from None
    return ClassAd(ad)


def _bracketed(text: str) -> list[tuple[str, Expr]]:
    expr = parse(text)
    if not isinstance(expr, AdExpr):
        raise ClassAdSyntaxError(text, text.rindex("]"), "text follows the ad", "end it at its last `]`")
    return list(expr.entries)


def _lines(text: str) -> list[tuple[str, Expr]]:
    entries = {}
    start = 0
    for line in text.split("\n"):
        if line.strip() and not line.lstrip().startswith("#"):
            left, equals, right = line.partition("=")
            name = _parse_part(text, start, left) if equals else None
            if not isinstance(name, Attribute) or name != Attribute(name.name):
                raise ClassAdSyntaxError(
                    text, start, "a line sets no attribute", "write it as `Name = value`"
                )
            entries[name.name.lower()] = (name.name, _parse_part(text, start + len(left) + 1, right))
        start += len(line) + 1
    return list(entries.values())


def _parse_part(text: str, start: int, part: str) -> Expr:
    try:
        return parse(part)
    except ClassAdSyntaxError as problem:
        raise ClassAdSyntaxError(text, start + problem.offset, problem.cause, problem.advice) from None
