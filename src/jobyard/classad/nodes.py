"""The syntax tree. Runs of operators are flat, so a parsed tree is never deeper than MAX_DEPTH."""

from collections.abc import Iterator
from dataclasses import dataclass

from jobyard.classad.limits import CHARACTERS_PER_STEP
from jobyard.classad.values import Scalar

_LEVELS = ("||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %")
PRECEDENCE = {op: rank for rank, level in enumerate(_LEVELS, 1) for op in level.split()}
"""Infix operators, loosest first. `is` and `isnt` are stored as `=?=` and `=!=`."""


class Expr:
    """Base of the immutable nodes."""

    def children(self) -> tuple["Expr", ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    """A constant, including a negative number, `undefined` and `error`."""

    value: Scalar

    # Python holds 1, 1.0 and True equal, and ClassAds tell them apart.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(repr(self.value))


@dataclass(frozen=True)
class Attribute(Expr):
    """`name`, or `base.name` (the base of `MY.name` is `Attribute("MY")`), or `.name` when absolute."""

    name: str
    base: Expr | None = None
    absolute: bool = False

    def children(self) -> tuple[Expr, ...]:
        return () if self.base is None else (self.base,)


@dataclass(frozen=True)
class Parens(Expr):
    inner: Expr

    def children(self) -> tuple[Expr, ...]:
        return (self.inner,)


@dataclass(frozen=True)
class Unary(Expr):
    op: str
    operand: Expr

    def children(self) -> tuple[Expr, ...]:
        return (self.operand,)


@dataclass(frozen=True)
class Binary(Expr):
    """One comparison, arithmetic or bitwise operator."""

    op: str
    left: Expr
    right: Expr

    def children(self) -> tuple[Expr, ...]:
        return (self.left, self.right)


@dataclass(frozen=True)
class Chain(Expr):
    """Two or more such operators of one precedence, applied from the left, as in `a + b - c`."""

    ops: tuple[str, ...]
    operands: tuple[Expr, ...]

    def children(self) -> tuple[Expr, ...]:
        return self.operands


@dataclass(frozen=True)
class Logical(Expr):
    """Two or more operands joined by `&&`, or by `||`."""

    op: str
    operands: tuple[Expr, ...]

    def children(self) -> tuple[Expr, ...]:
        return self.operands


@dataclass(frozen=True)
class Fallback(Expr):
    """`a ?: b ?: c`: the first operand that is not undefined."""

    operands: tuple[Expr, ...]

    def children(self) -> tuple[Expr, ...]:
        return self.operands


@dataclass(frozen=True)
class Conditional(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr

    def children(self) -> tuple[Expr, ...]:
        return (self.condition, self.then, self.otherwise)


@dataclass(frozen=True)
class Subscript(Expr):
    base: Expr
    index: Expr

    def children(self) -> tuple[Expr, ...]:
        return (self.base, self.index)


@dataclass(frozen=True)
class Call(Expr):
    """A function call, with the name as it was written."""

    name: str
    args: tuple[Expr, ...]

    def children(self) -> tuple[Expr, ...]:
        return self.args


@dataclass(frozen=True)
class ListExpr(Expr):
    items: tuple[Expr, ...]

    def children(self) -> tuple[Expr, ...]:
        return self.items


@dataclass(frozen=True)
class AdExpr(Expr):
    """`[a = 1; b = 2]`. No two names differ only in case."""

    entries: tuple[tuple[str, Expr], ...]

    def children(self) -> tuple[Expr, ...]:
        return tuple(expr for _, expr in self.entries)


def strip_parens(expr: Expr) -> Expr:
    while isinstance(expr, Parens):
        expr = expr.inner
    return expr


def walk(expr: Expr) -> Iterator[Expr]:
    """Every node, each before its children, from left to right."""
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children()))


def measure(expr: Expr) -> tuple[int, int]:
    """The tree's depth, and its size in steps of work."""
    depth = size = 0
    level = [expr]
    while level:
        depth += 1
        size += len(level)
        for node in level:
            if isinstance(node, Literal) and isinstance(node.value, str):
                size += len(node.value) // CHARACTERS_PER_STEP
            elif isinstance(node, (Attribute, Call)):
                size += len(node.name) // CHARACTERS_PER_STEP
            elif isinstance(node, AdExpr):
                size += sum(len(name) // CHARACTERS_PER_STEP for name, _ in node.entries)
        level = [child for node in level for child in node.children()]
    return depth, size
