"""Functions that treat expressions as data."""

from jobyard.classad.attributes import ABSENT
from jobyard.classad.evaluator import list_of, members, run
from jobyard.classad.functions.conversions import to_string
from jobyard.classad.functions.patterns import matches
from jobyard.classad.functions.registry import builtin
from jobyard.classad.nodes import Attribute, Expr, measure
from jobyard.classad.operators import unusable
from jobyard.classad.parser import parse
from jobyard.classad.printer import unparse
from jobyard.classad.scopes import SCOPE_NAMES, outermost, resolve
from jobyard.classad.syntax_error import ClassAdSyntaxError
from jobyard.classad.text import folded
from jobyard.classad.values import ERROR, UNDEFINED, AdValue, ListValue, Value, truth

builtin("debug")(lambda scope, value: value)


@builtin("eval")
def _evaluate_text(scope: AdValue, value: Value) -> Value:
    text = to_string(scope, value)
    if not isinstance(text, str):
        return ERROR
    scope.evaluation.spend(len(text) * 2)  # parsing costs far more than evaluating
    try:
        return run(parse(text), scope)
    except ClassAdSyntaxError:
        return ERROR


@builtin("unparse", takes_trees=True)
def _definition_text(scope: AdValue, reference: Expr) -> Value:
    if not isinstance(reference, Attribute):
        return ERROR
    definition = scope.attributes.lookup(reference.name) if reference == Attribute(reference.name) else None
    if definition is None:
        return ""
    scope.evaluation.spend(measure(definition)[1])
    return unparse(definition)


def _definition(scope: AdValue, reference: Attribute) -> tuple[AdValue, Expr] | None:
    """The ad that defines the attribute, and its expression there."""
    if reference.absolute and outermost(scope).other:
        return None
    holder = scope if reference.base is None else run(reference.base, scope)
    if not isinstance(holder, AdValue):
        return None
    owner, stored = resolve(holder, reference.name, bare=reference.base is None)
    if stored is ABSENT or isinstance(stored, AdValue):
        return None
    return owner, scope.evaluation.expression(stored)


@builtin("unresolved", takes_trees=True)
def _unresolved(scope: AdValue, reference: Expr, pattern: Expr | None = None) -> Value:
    """The names that an attribute needs and no ad defines, or whether one of them matches a pattern."""
    if not isinstance(reference, Attribute):
        return ERROR
    start = _definition(scope, reference)
    if start is None:
        return UNDEFINED
    names = _missing_names(*start)
    if pattern is None:
        return ",".join(names)
    wanted = run(pattern, scope)
    outcomes = [matches(scope, wanted, name, "i") for name in ("", *names)]
    return True in outcomes[1:] if isinstance(outcomes[0], bool) else ERROR


def _missing_names(scope: AdValue, expr: Expr) -> list[str]:
    missing: dict[bytes, str] = {}
    seen: set[int] = set()
    pending = [(scope, expr)]
    while pending:
        scope, node = pending.pop()
        scope.evaluation.spend(1)
        if not isinstance(node, Attribute):
            pending += [(scope, child) for child in reversed(node.children())]
        elif found := _definition(scope, node):
            if id(found[1]) not in seen:
                seen.add(id(found[1]))
                pending.append(found)
        elif node.name.lower() not in SCOPE_NAMES:
            in_an_ad = node.base is None or isinstance(run(node.base, scope), AdValue)
            name = node.name if in_an_ad else unparse(node)
            name = name[len("target.") :] if name.lower().startswith("target.") else name
            missing.setdefault(folded(name), name)
    return [missing[key] for key in sorted(missing)]


def _in_each_context(scope: AdValue, expr: Expr, ads: ListValue) -> list[Value]:
    """An attribute reference stands for that attribute's expression, which each ad then evaluates."""
    if isinstance(expr, Attribute) and (found := _definition(scope, expr)):
        expr = found[1]
    results = []
    for ad in members(ads, scope):
        if isinstance(ad, AdValue):
            context = AdValue(ad.attributes, scope.evaluation, scope if ad.parent is None else ad.parent)
            context.other = scope.other
            results.append(run(expr, context))
        else:
            results.append(unusable(ad))
    return results


@builtin("evalInEachContext", takes_trees=True)
def _evaluate_in_each(scope: AdValue, expr: Expr, contexts: Expr) -> Value:
    ads = run(contexts, scope)
    return list_of(_in_each_context(scope, expr, ads), scope) if isinstance(ads, ListValue) else unusable(ads)


@builtin("countMatches", takes_trees=True)
def _count_matches(scope: AdValue, expr: Expr, contexts: Expr) -> Value:
    ads = run(contexts, scope)
    if not isinstance(ads, ListValue):
        return 0 if ads is UNDEFINED else ERROR
    return sum(truth(result) is True for result in _in_each_context(scope, expr, ads))
