"""A syntax tree to text."""

import math
import re

from jobyard.classad import nodes
from jobyard.classad.lexer import CONSTANTS, ESCAPES, WORD_OPERATORS
from jobyard.classad.nodes import PRECEDENCE, Expr
from jobyard.classad.text import to_bytes
from jobyard.classad.timetext import format_abs_time, format_rel_time, parse_abs_time, parse_rel_time
from jobyard.classad.values import AbsTime, RelTime, Scalar, Special

_UNARY, _FALLBACK, _PRIMARY = (max(PRECEDENCE.values()) + step for step in (1, 2, 3))
_RESERVED = {*CONSTANTS, *WORD_OPERATORS, "parent"}
_OPERATOR_WORDS = {symbol: word for word, symbol in WORD_OPERATORS.items()}
_ESCAPE_LETTERS = {char: letter for letter, char in ESCAPES.items()} | {char: char for char in "\\\"'"}
_NOT_PLAIN_ASCII = re.compile(r"""[^ -~]|[\\"']""")


def unparse(expr: Expr, *, old: bool = False) -> str:
    """Spell an expression as HTCondor's ClassAd library does or, with `old`, as its job ads do.

    The old spelling always parses back to the same meaning. The library's drops a real's 17th digit.
    """
    return _Printer(old).spell(expr)


def in_print_order(entries: tuple[tuple[str, Expr], ...]) -> list[tuple[str, Expr]]:
    return sorted(entries, key=lambda entry: (len(to_bytes(entry[0])), entry[0].lower()))


class _Printer:
    def __init__(self, old: bool) -> None:
        self.old = old

    def spell(self, expr: Expr, loosest: int = 0) -> str:
        """`loosest` is the lowest precedence that needs no parentheses here. Parsed trees bring their own."""
        if _precedence(expr) < loosest:
            return f"({self.spell(expr)})"
        match expr:
            case nodes.Literal(value):
                return self.literal(value)
            case nodes.Attribute():
                return self.attribute(expr)
            case nodes.Parens(inner):
                return f"({self.spell(inner)})"
            case nodes.Unary(op, operand):
                return f" {op}{self.spell(operand, _UNARY)}"
            case nodes.Binary(op, left, right):
                return self.infix((op,), (left, right))
            case nodes.Chain(ops, operands):
                return self.infix(ops, operands)
            case nodes.Logical(op, operands):
                return self.infix((op,) * (len(operands) - 1), operands)
            case nodes.Fallback(operands):
                return " ?: ".join([self.spell(operand, _PRIMARY) for operand in operands])
            case nodes.Conditional(condition, then, otherwise):
                return f"{self.spell(condition, 1)} ? {self.spell(then)} : {self.spell(otherwise)}"
            case nodes.Subscript(base, index):
                return f"{self.spell(base, _PRIMARY)}[{self.spell(index)}]"
            case nodes.Call(name, args):
                return f"{self.name(name) if self.old else name}({','.join(map(self.spell, args))})"
            case nodes.ListExpr(items):
                return f"{{ {','.join(map(self.spell, items))} }}"
            case nodes.AdExpr(entries):
                pairs = [f"{self.name(name)} = {self.spell(item)}" for name, item in in_print_order(entries)]
                return f"[ {'; '.join(pairs)} ]"
        raise TypeError(f"not a syntax tree: {expr!r}")

    def infix(self, ops: tuple[str, ...], operands: tuple[Expr, ...]) -> str:
        rank = PRECEDENCE[ops[0]]
        parts = [self.spell(operands[0], rank)]
        for op, operand in zip(ops, operands[1:], strict=True):
            parts += (op if self.old else _OPERATOR_WORDS.get(op, op), self.spell(operand, rank + 1))
        return " ".join(parts)

    def attribute(self, expr: nodes.Attribute) -> str:
        if expr.base is None:
            return "." * expr.absolute + self.name(expr.name)
        base = self.spell(expr.base, _PRIMARY)
        if not self.old:
            return f"{base}.{expr.name}"
        reads_as_number = isinstance(expr.base, nodes.Literal) and type(expr.base.value) is int
        return f"{base}{' ' * reads_as_number}.{self.name(expr.name)}"

    def name(self, name: str) -> str:
        plain = name.isascii() and name.isidentifier() and name.lower() not in _RESERVED
        return name if plain else self.quote(name, "'")

    def literal(self, value: Scalar) -> str:
        match value:
            case bool():
                return "true" if value else "false"
            case int():
                return str(value)
            case float():
                return self.real(value)
            case str():
                return self.quote(value, '"')
            case Special():
                return value.value
            case AbsTime(seconds, offset):
                text = format_abs_time(value)
                if self.old and parse_abs_time(text) != value:
                    return f"absTime({seconds - offset},{offset})"
                return f'absTime("{text}")'
            case RelTime(seconds):
                text = format_rel_time(value, fraction=True)
                if self.old and parse_rel_time(text) != value:
                    return self.real(seconds)
                return f'relTime("{text}")'

    def real(self, number: float) -> str:
        if math.isnan(number):
            return 'real("NaN")'
        if math.isinf(number):
            return 'real("INF")' if number > 0 else 'real("-INF")'
        if number == 0:
            return f"{number:.1f}"
        if not self.old:
            return f"{number:.15E}"
        text = f"{number:.16G}"
        if float(text) != number:
            text = f"{number:.17G}"
        return text if "." in text or "E" in text else text + ".0"

    def quote(self, text: str, mark: str) -> str:
        def escape(match: re.Match[str]) -> str:
            char = match.group()
            if char in "\"'" and char != mark:
                return char
            if char in _ESCAPE_LETTERS:
                return "\\" + _ESCAPE_LETTERS[char]
            if self.old and char.isprintable():
                return char
            return "".join(f"\\{byte:03o}" for byte in to_bytes(char))

        return mark + _NOT_PLAIN_ASCII.sub(escape, text) + mark


def _precedence(expr: Expr) -> int:
    match expr:
        case nodes.Binary(op) | nodes.Logical(op) | nodes.Chain((op, *_)):
            return PRECEDENCE[op]
        case nodes.Conditional():
            return 0
        case nodes.Unary():
            return _UNARY
        case nodes.Fallback():
            return _FALLBACK
    return _PRIMARY
