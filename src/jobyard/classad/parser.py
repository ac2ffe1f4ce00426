"""Tokens to a syntax tree."""

from functools import lru_cache

from jobyard.classad import nodes
from jobyard.classad.diagnosis import diagnose
from jobyard.classad.lexer import CONSTANTS, Token, number_value, tokenize
from jobyard.classad.limits import MAX_DEPTH, MAX_TEXT
from jobyard.classad.nodes import PRECEDENCE, Expr, Literal
from jobyard.classad.syntax_error import ClassAdSyntaxError
from jobyard.classad.timetext import parse_abs_time, parse_rel_time

_TIME_LITERALS = {
    "abstime": (parse_abs_time, "2020-01-02T03:04:05Z"),
    "reltime": (parse_rel_time, "1+02:03:04"),
}
_SHORT_TEXT = 1000


def parse(text: str) -> Expr:
    """Parse one expression, or raise ClassAdSyntaxError."""
    return _parse_short(text) if len(text) <= _SHORT_TEXT else _parse_long(text)


def _parse(text: str) -> Expr:
    if len(text) > MAX_TEXT:
        raise ClassAdSyntaxError(text, MAX_TEXT, f"the text passes {MAX_TEXT} characters", "shorten it")
    return _Parser(text).whole()


# Two caches, so that thousands of long texts cannot fill memory with their trees.
_parse_short = lru_cache(maxsize=4096)(_parse)
_parse_long = lru_cache(maxsize=16)(_parse)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = tokenize(text)
        self.previous: Token | None = None
        self.token = next(self.tokens)
        self.depth = 0

    def whole(self) -> Expr:
        try:
            expr = self.expression()
        except RecursionError:  # the caller's own stack is deep
            raise self.too_deep() from None
        self.accept(";")
        if self.token.kind != "end":
            raise self.unexpected("an operator")
        if nodes.measure(expr)[0] > MAX_DEPTH:
            raise self.too_deep()
        return expr

    def expression(self) -> Expr:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.too_deep()
        expr = self.infix(1)
        if self.accept("?"):
            then = self.expression()
            self.expect(":")
            expr = nodes.Conditional(expr, then, self.expression())
        self.depth -= 1
        return expr

    def infix(self, loosest: int) -> Expr:
        expr = self.unary()
        while (rank := PRECEDENCE.get(self.token.kind, 0)) >= loosest:
            ops, operands = [], [expr]
            while PRECEDENCE.get(self.token.kind) == rank:
                ops.append(self.advance().kind)
                operands.append(self.infix(rank + 1))
            if ops[0] in ("&&", "||"):
                expr = nodes.Logical(ops[0], tuple(operands))
            elif len(ops) == 1:
                expr = nodes.Binary(ops[0], *operands)
            else:
                expr = nodes.Chain(tuple(ops), tuple(operands))
        return expr

    def unary(self) -> Expr:
        ops = []
        while self.token.kind in ("-", "+", "!", "~") and not self.at_negative_number():
            ops.append(self.advance().kind)
        operands = [self.suffixes(self.primary())]
        while self.accept("?:"):
            operands.append(self.suffixes(self.primary()))
        expr = nodes.Fallback(tuple(operands)) if len(operands) > 1 else operands[0]
        for op in reversed(ops):
            expr = nodes.Unary(op, expr)
        return expr

    def suffixes(self, expr: Expr) -> Expr:
        while True:
            if self.accept("."):
                expr = nodes.Attribute(self.name(), expr)
            elif self.accept("["):
                expr = nodes.Subscript(expr, self.expression())
                self.expect("]")
            else:
                return expr

    def primary(self) -> Expr:
        if self.at_negative_number():
            self.advance()
            return Literal(number_value(self.text, self.advance(), "-"))
        token = self.token
        if self.accept("name"):
            if self.accept("("):
                return self.call(token, self.sequence(")"))
            return nodes.Attribute(token.text)
        if self.accept("number"):
            return Literal(number_value(self.text, token))
        if self.accept("string"):
            return Literal(token.text)
        if self.accept("constant"):
            return Literal(CONSTANTS[token.text.lower()])
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return nodes.Parens(inner)
        if self.accept("{"):
            return nodes.ListExpr(self.sequence("}"))
        if self.accept("["):
            return self.ad()
        if self.accept("."):
            return nodes.Attribute(self.name(), absolute=True)
        raise self.unexpected("a value")

    def call(self, name: Token, args: tuple[Expr, ...]) -> Expr:
        """A call, or the time that absTime("...") or relTime("...") spells."""
        match args:
            case (Literal(str(spelling)),) if name.text.lower() in _TIME_LITERALS:
                read, example = _TIME_LITERALS[name.text.lower()]
                time = read(spelling)
                if time is None:
                    raise ClassAdSyntaxError(
                        self.text, name.end + 1, "not a time", f'write it as "{example}"'
                    )
                return Literal(time)
        return nodes.Call(name.text, args)

    def sequence(self, closer: str) -> tuple[Expr, ...]:
        if self.accept(closer):
            return ()
        items = [self.expression()]
        while self.accept(","):
            items.append(self.expression())
        self.expect(closer, f"`,` or `{closer}`")
        return tuple(items)

    def ad(self) -> Expr:
        entries: dict[str, tuple[str, Expr]] = {}
        while not self.accept("]"):
            name = self.name()
            self.expect("=")
            first_spelling = entries.get(name.lower(), (name,))[0]
            entries[name.lower()] = (first_spelling, self.expression())
            if self.token.kind != "]":
                self.expect(";", "`;` or `]`")
            while self.accept(";"):
                pass
        return nodes.AdExpr(tuple(entries.values()))

    def name(self) -> str:
        return self.expect("name", "an attribute name").text

    def at_negative_number(self) -> bool:
        """A minus sign that touches a number is part of it, which is how INT_MIN can be written."""
        if self.token.kind != "-":
            return False
        following = self.text[self.token.end : self.token.end + 2].removeprefix(".")
        return "0" <= following[:1] <= "9"

    def advance(self) -> Token:
        self.previous, self.token = self.token, next(self.tokens)
        return self.previous

    def accept(self, kind: str) -> bool:
        found = self.token.kind == kind
        if found:
            self.advance()
        return found

    def expect(self, kind: str, description: str = "") -> Token:
        if self.token.kind != kind:
            raise self.unexpected(description or f"`{kind}`")
        return self.advance()

    def unexpected(self, expected: str) -> ClassAdSyntaxError:
        return ClassAdSyntaxError(self.text, *diagnose(self.text, self.previous, self.token, expected))

    def too_deep(self) -> ClassAdSyntaxError:
        cause = f"the expression nests more than {MAX_DEPTH} levels deep"
        return ClassAdSyntaxError(self.text, self.token.start, cause, "move parts of it into attributes")
