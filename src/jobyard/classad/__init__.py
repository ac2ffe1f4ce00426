"""The ClassAd language: parse, evaluate, print and analyse expressions. See docs/reference/classads.md."""

from jobyard.classad.ad import ClassAd, evaluate
from jobyard.classad.adtext import parse_ad
from jobyard.classad.analysis import attribute_nodes, conjuncts, is_function, references
from jobyard.classad.clock import POLL_SECONDS, next_change
from jobyard.classad.jsonform import from_json, to_json
from jobyard.classad.nodes import (
    AdExpr,
    Attribute,
    Binary,
    Call,
    Chain,
    Conditional,
    Expr,
    Fallback,
    ListExpr,
    Literal,
    Logical,
    Parens,
    Subscript,
    Unary,
    strip_parens,
    walk,
)
from jobyard.classad.parser import parse
from jobyard.classad.printer import unparse
from jobyard.classad.results import describe, format_value
from jobyard.classad.syntax_error import ClassAdSyntaxError
from jobyard.classad.values import ERROR, UNDEFINED, AbsTime, AdValue, ListValue, RelTime, Value, truth

__all__ = [
    "ERROR",
    "POLL_SECONDS",
    "UNDEFINED",
    "AbsTime",
    "AdExpr",
    "AdValue",
    "Attribute",
    "Binary",
    "Call",
    "Chain",
    "ClassAd",
    "ClassAdSyntaxError",
    "Conditional",
    "Expr",
    "Fallback",
    "ListExpr",
    "ListValue",
    "Literal",
    "Logical",
    "Parens",
    "RelTime",
    "Subscript",
    "Unary",
    "Value",
    "attribute_nodes",
    "conjuncts",
    "describe",
    "evaluate",
    "format_value",
    "from_json",
    "is_function",
    "next_change",
    "parse",
    "parse_ad",
    "references",
    "strip_parens",
    "to_json",
    "truth",
    "unparse",
    "walk",
]
