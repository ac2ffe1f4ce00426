"""Evaluates a tree by compiling it, once, to nested closures."""

from collections.abc import Callable, Iterable
from typing import Any

from jobyard.classad import nodes
from jobyard.classad.attributes import ABSENT, Attributes
from jobyard.classad.limits import CHARACTERS_PER_STEP, MAX_DEPTH, MAX_EVALUATION_DEPTH, LimitExceededError
from jobyard.classad.nodes import Expr
from jobyard.classad.operators import BINARY, UNARY, mismatch, unusable
from jobyard.classad.scopes import outermost, resolve
from jobyard.classad.values import (
    ERROR,
    INT_MAX,
    INT_MIN,
    UNDEFINED,
    AdValue,
    ListValue,
    RelTime,
    Value,
    truncate,
    truth,
    wrap,
)

Code = Callable[[AdValue], Value]
_STEPS_PER_TREE = 16  # following a reference takes as long as this many nodes


def run(expr: Expr, scope: AdValue) -> Value:
    """Evaluate a whole tree and charge it to the limits. Raises LimitExceededError."""
    evaluation = scope.evaluation
    if type(expr) is nodes.Literal and type(expr.value) is not RelTime:
        return _plain(scope, expr.value)
    program: tuple[Code, int, int] | None = expr.__dict__.get("_program")
    if program is None:
        program = expr.__dict__["_program"] = (_compile(expr), *nodes.measure(expr))
    code, depth, size = program
    evaluation.spend(size + _STEPS_PER_TREE)
    evaluation.depth += depth + 1
    if evaluation.depth > MAX_EVALUATION_DEPTH:
        raise LimitExceededError
    value = code(scope)
    evaluation.depth -= depth + 1
    return value


def _plain(scope: AdValue, value: Value) -> Value:
    if type(value) is str and len(value) >= CHARACTERS_PER_STEP:
        scope.evaluation.spend_on(value)
    return value


def own_attribute(scope: AdValue, name: str) -> Value:
    return _read(scope, scope.attributes.stored(name))


def _read(owner: AdValue, stored: Any) -> Value:
    """The value of what `resolve` found. An attribute that is reached again from within is undefined."""
    kind = type(stored)
    if kind is str:
        return _plain(owner, stored)
    if kind is bool or kind is float or kind is AdValue or (kind is int and INT_MIN <= stored <= INT_MAX):
        value: Value = stored
        return value
    if stored is ABSENT or stored is None:
        return UNDEFINED
    evaluation = owner.evaluation
    key = (id(owner.attributes), id(stored))
    if key in evaluation.in_progress:
        return UNDEFINED
    evaluation.in_progress.add(key)
    value = run(evaluation.expression(stored), owner)
    evaluation.in_progress.remove(key)
    return value


def members(values: ListValue, scope: AdValue) -> Iterable[Value]:
    """A list's members, one by one. As in HTCondor, functions pass their own scope, not the list's."""
    scope.evaluation.spend(len(values.items))
    return (run(item, scope) for item in values.items)


def as_expression(value: Value) -> Expr:
    if isinstance(value, ListValue):
        return nodes.ListExpr(value.items)
    if isinstance(value, AdValue):
        return nodes.AdExpr(value.attributes.entries())
    return nodes.Literal(value)


def copy_of(value: Value, scope: AdValue) -> Expr:
    """A value as an expression, charged in full: shared parts would otherwise let it grow exponentially."""
    expr = as_expression(RelTime(float(truncate(value.seconds))) if isinstance(value, RelTime) else value)
    depth, size = nodes.measure(expr)
    if depth > MAX_DEPTH:
        raise LimitExceededError
    scope.evaluation.spend(size)
    return expr


def list_of(values: Iterable[Value], scope: AdValue) -> ListValue:
    return ListValue(tuple([copy_of(value, scope) for value in values]), scope)


def _compile(expr: Expr) -> Code:
    match expr:
        case nodes.Literal(RelTime(seconds)):
            return lambda scope: seconds  # HTCondor's relTime("...") prints as a duration but is a real
        case nodes.Literal(value):
            return lambda scope: value
        case nodes.Attribute():
            return _attribute(expr)
        case nodes.Parens(inner):
            return _compile(inner)
        case nodes.Unary(op, operand):
            apply, code = UNARY[op], _compile(operand)
            return lambda scope: apply(code(scope))
        case nodes.Binary(op, left, right):
            combine, first, second = BINARY[op], _compile(left), _compile(right)
            return lambda scope: combine(first(scope), second(scope))
        case nodes.Chain(ops, operands):
            return _chain(ops, list(map(_compile, operands)))
        case nodes.Logical(op, operands):
            return _logical(op == "||", list(map(_compile, operands)))
        case nodes.Fallback(operands):
            return _fallback(list(map(_compile, operands)))
        case nodes.Conditional():
            return _conditional(*map(_compile, expr.children()))
        case nodes.Subscript(base, index):
            return _subscript(_compile(base), _compile(index))
        case nodes.Call():
            return _call(expr)
        case nodes.ListExpr(items):
            return lambda scope: ListValue(items, scope)
        case nodes.AdExpr(entries):
            attributes = Attributes(dict(entries))
            return lambda scope: AdValue(attributes, scope.evaluation, scope)
    raise TypeError(f"not a syntax tree: {expr!r}")


def _attribute(expr: nodes.Attribute) -> Code:
    name = expr.name
    if expr.base is not None:
        base = _compile(expr.base)
        return lambda scope: _select(base(scope), name, scope)
    if expr.absolute:
        # In a match, HTCondor's outermost ad is the match itself, which has none of either side's attributes.
        return lambda scope: UNDEFINED if (top := outermost(scope)).other else _select(top, name, scope)
    return lambda scope: _read(*resolve(scope, name, bare=True))


def _select(base: Value, name: str, scope: AdValue) -> Value:
    if isinstance(base, AdValue):
        return _read(*resolve(base, name, bare=False))
    if isinstance(base, ListValue):
        scope.evaluation.spend_on(name, len(base.items))
        return list_of([_select(member, name, scope) for member in members(base, base.scope)], scope)
    return unusable(base)


def _chain(ops: tuple[str, ...], operands: list[Code]) -> Code:
    first, rest = operands[0], list(zip([BINARY[op] for op in ops], operands[1:], strict=True))

    def fold(scope: AdValue) -> Value:
        value = first(scope)
        for combine, operand in rest:
            value = combine(value, operand(scope))
        return value

    return fold


def _logical(decisive: bool, operands: list[Code]) -> Code:
    """`decisive` is the value that ends the search: true for `||`, false for `&&`."""
    neutral = not decisive

    def search(scope: AdValue) -> Value:
        result: Value = neutral
        for operand in operands:
            value = operand(scope)
            if value is neutral:
                continue
            if value is UNDEFINED:
                result = UNDEFINED
            elif (condition := truth(value)) is not neutral:
                return ERROR if condition is None else decisive
        return result

    return search


def _fallback(operands: list[Code]) -> Code:
    def first_defined(scope: AdValue) -> Value:
        for operand in operands:
            value = operand(scope)
            if value is not UNDEFINED:
                return value
        return UNDEFINED

    return first_defined


def _conditional(condition: Code, then: Code, otherwise: Code) -> Code:
    def choose(scope: AdValue) -> Value:
        value = condition(scope)
        chosen = truth(value)
        if chosen is None:
            return unusable(value)
        return then(scope) if chosen else otherwise(scope)

    return choose


def _subscript(base: Code, index: Code) -> Code:
    def pick(scope: AdValue) -> Value:
        container, key = base(scope), index(scope)
        if isinstance(container, AdValue) and isinstance(key, str):
            return own_attribute(container, key)
        if isinstance(container, ListValue) and type(key) is int:
            position = wrap(key, 32)
            if 0 <= position < len(container.items):
                return run(container.items[position], container.scope)
        return mismatch(container, key)

    return pick


def _call(expr: nodes.Call) -> Code:
    # Imported here because the functions use this module, and most commands call none of them.
    from jobyard.classad.functions import find

    if expr.name.lower() == "ifthenelse" and len(expr.args) == 3:
        return _conditional(*map(_compile, expr.args))
    function = find(expr.name, len(expr.args))
    if function is None:
        return lambda scope: ERROR
    body, trees = function.body, expr.args
    if function.takes_trees:
        return lambda scope: body(scope, *trees)
    args = list(map(_compile, trees))
    return lambda scope: _plain(scope, body(scope, *[arg(scope) for arg in args]))
