"""`--where`."""

from __future__ import annotations

from collections.abc import Callable

from jobyard.classad import Call, ClassAd, Expr, evaluate, is_function, parse, truth, walk
from jobyard.errors import InputError


def parse_constraint(where: str) -> Callable[[ClassAd], bool]:
    expression = constraint_tree(where)
    return lambda ad: truth(evaluate(expression, ad)) is True


def constraint_tree(where: str) -> Expr:
    expression = parse(where)
    for node in walk(expression):
        if isinstance(node, Call) and not is_function(node.name):
            raise InputError(f"the constraint calls {node.name}, which is not a ClassAd function")
    return expression
