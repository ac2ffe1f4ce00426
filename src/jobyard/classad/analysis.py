"""What can be told about an expression without evaluating it."""

from jobyard.classad.ad import ClassAd
from jobyard.classad.nodes import Attribute, Call, Expr, Literal, Logical, Subscript, strip_parens
from jobyard.classad.scopes import SCOPE_NAMES

_CLOCK_WITHOUT_ARGUMENTS = frozenset(
    {"time", "currenttime", "daytime", "timezoneoffset", "abstime", "formattime", "splittime"}
)


def references(expr: Expr, my: ClassAd | None = None) -> frozenset[str]:
    """The lower-cased names of the attributes that the expression may read, directly or through `my`.

    Also "*" if it may read any attribute, "time()" if it reads the clock, and "random()".
    """
    found: set[str] = set()
    pending = [expr]
    while pending:
        names, parts = _direct_references(pending.pop())
        pending.extend(parts)
        for name in names:
            if name.lower() not in found:
                found.add(name.lower())
                if my is not None and (definition := my.lookup(name)) is not None:
                    pending.append(definition)
    return frozenset(found)


def _direct_references(node: Expr) -> tuple[tuple[str, ...], tuple[Expr, ...]]:
    """The names that this node reads, and the parts of it that are still to be searched."""
    match node:
        case _ if _is_scope(node):  # the whole ad is handed to something
            return ("*",), ()
        case Attribute(name, base) | Subscript(base, Literal(str(name))):
            # `Nested.x` counts as x too: a name that a nested ad lacks is sought in the ads around it.
            names = (name, "time()") if name.lower() == "currenttime" else (name,)
            return names, () if base is None or _is_scope(base) else (base,)
        case Call(name, args) if name.lower() == "eval":
            return ("*",), args
        case Call(name, args) if name.lower() == "random":
            return ("random()",), args
        case Call(name, ()) if name.lower() in _CLOCK_WITHOUT_ARGUMENTS:
            return ("time()",), ()
    return (), node.children()


def _is_scope(node: Expr) -> bool:
    return isinstance(node, Attribute) and node.name.lower() in SCOPE_NAMES and _is_path(node, SCOPE_NAMES)


def _is_path(node: Expr | None, allowed: frozenset[str] | None = None) -> bool:
    """Whether the node is only names joined by dots."""
    while isinstance(node, Attribute) and (allowed is None or node.name.lower() in allowed):
        node = node.base
    return node is None


def conjuncts(expr: Expr) -> list[Expr]:
    """The top-level `&&` clauses, each without the parentheses around it."""
    expr = strip_parens(expr)
    if isinstance(expr, Logical) and expr.op == "&&":
        return [clause for operand in expr.operands for clause in conjuncts(operand)]
    return [expr]


def attribute_nodes(expr: Expr) -> list[Expr]:
    """The distinct attribute references, such as `TARGET.Memory`, in the order in which they are written."""
    found: dict[Expr, Expr] = {}
    pending = [expr]
    while pending:
        node = pending.pop()
        if not (isinstance(node, Attribute) and _is_path(node)):
            pending.extend(reversed(node.children()))
        elif not _is_scope(node):
            found.setdefault(_lowered(node), node)
    return list(found.values())


def _lowered(path: Attribute) -> Attribute:
    base = _lowered(path.base) if isinstance(path.base, Attribute) else None
    return Attribute(path.name.lower(), base, path.absolute)


def is_function(name: str) -> bool:
    from jobyard.classad.functions import FUNCTIONS  # loaded only by expressions that call something

    return name.lower() in FUNCTIONS or name.lower() == "ifthenelse"
