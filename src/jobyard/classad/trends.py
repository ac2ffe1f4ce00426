"""Follows the clock through a syntax tree, to find how long each node's value lasts."""

from jobyard.classad import nodes
from jobyard.classad.evaluator import run
from jobyard.classad.monotone import HORIZON, Trend, combine, steady, through
from jobyard.classad.nodes import Expr
from jobyard.classad.operators import BINARY, UNARY
from jobyard.classad.scopes import resolve
from jobyard.classad.values import UNDEFINED, AdValue, ListValue, Value, truth

_ORDER_PRESERVING = frozenset({"int", "real", "floor", "ceiling", "ceil", "round"})
_VARYING = frozenset({"random", "eval"})
_STEPS_PER_NODE = 100  # a search evaluates an operator about this often


class Forecast:
    """Trends from the second `start` on. `guessed` tells whether any rests on polling."""

    def __init__(self, start: int, poll_seconds: int) -> None:
        self.start = start
        self.next_poll = start + poll_seconds
        self.guessed = False

    def steady_until(self, expr: Expr, scope: AdValue) -> int | None:
        """The first second at which the value may be another."""
        change = self.trend(expr, scope).next_change(self.start)
        return change if change < HORIZON else None

    def trend(self, expr: Expr, scope: AdValue) -> Trend:
        evaluation = scope.evaluation
        reads_before = evaluation.varying_reads
        value = run(expr, scope)
        if evaluation.varying_reads == reads_before:
            return steady(value)
        evaluation.spend(_STEPS_PER_NODE)
        trend = self.of_varying(expr, scope)
        return steady(value, self.poll()) if trend is None else trend

    def of_varying(self, expr: Expr, scope: AdValue) -> Trend | None:
        """None when nothing is known about how the node changes."""
        match expr:
            case nodes.Parens(inner):
                return self.trend(inner, scope)
            case nodes.Attribute():
                return self.attribute(expr, scope)
            case nodes.Unary("-", operand):
                return self.binary("-", steady(0), self.trend(operand, scope))
            case nodes.Unary(op, operand):
                trend = self.trend(operand, scope)
                return (
                    trend
                    if op == "+" and trend.direction
                    else self.opaque(UNARY[op](trend.at(self.start)), trend)
                )
            case nodes.Binary(op, left, right):
                return self.binary(op, self.trend(left, scope), self.trend(right, scope))
            case nodes.Chain(ops, operands):
                trend = self.trend(operands[0], scope)
                for count, (op, operand) in enumerate(zip(ops, operands[1:], strict=True)):
                    scope.evaluation.spend(count)  # each link makes the trend dearer to sample
                    trend = self.binary(op, trend, self.trend(operand, scope))
                return trend
            case nodes.Logical():
                return self.logical(expr, scope)
            case nodes.Fallback(operands):
                return self.fallback(operands, scope)
            case nodes.Conditional():
                return self.conditional(scope, *expr.children())
            case nodes.Call():
                return self.call(expr, scope)
        return None

    def attribute(self, expr: nodes.Attribute, scope: AdValue) -> Trend | None:
        holder = steady(scope) if expr.base is None else self.trend(expr.base, scope)
        ad = holder.at(self.start)
        if not isinstance(ad, AdValue):
            return None
        owner, stored = resolve(ad, expr.name, bare=expr.base is None)
        if not isinstance(stored, (dict, Expr)):
            return None
        return self.trend(scope.evaluation.expression(stored), owner).ending_by(holder.until)

    def binary(self, op: str, left: Trend, right: Trend) -> Trend:
        trend = combine(op, left, right, self.start)
        if trend is None:
            return self.opaque(BINARY[op](left.at(self.start), right.at(self.start)), left, right)
        return trend

    def condition_until(self, trend: Trend) -> int:
        return self.binary("!=", trend, steady(0)).until if trend.direction else trend.until

    def logical(self, expr: nodes.Logical, scope: AdValue) -> Trend:
        until = HORIZON
        for operand in expr.operands:
            trend = self.trend(operand, scope)
            until = min(until, self.condition_until(trend))
            value = trend.at(self.start)
            if value is not UNDEFINED and truth(value) is not (expr.op == "&&"):
                break  # the operands after this one are not read
        return steady(run(expr, scope), until)

    def fallback(self, operands: tuple[Expr, ...], scope: AdValue) -> Trend:
        until = HORIZON
        for operand in operands:
            trend = self.trend(operand, scope).ending_by(until)
            if trend.at(self.start) is not UNDEFINED:
                break
            until = trend.until
        return trend

    def conditional(self, scope: AdValue, condition: Expr, then: Expr, otherwise: Expr) -> Trend:
        test = self.trend(condition, scope)
        chosen = truth(test.at(self.start))
        if chosen is None:
            return steady(run(nodes.Conditional(condition, then, otherwise), scope), test.until)
        return self.trend(then if chosen else otherwise, scope).ending_by(self.condition_until(test))

    def call(self, expr: nodes.Call, scope: AdValue) -> Trend | None:
        from jobyard.classad.functions import find  # see evaluator._call

        name = expr.name.lower()
        if name == "time":
            return Trend(lambda second: second, direction=1, slope=1)
        if name == "ifthenelse":
            return self.conditional(scope, *expr.args)
        function = find(name, len(expr.args))
        if function is None or function.takes_trees or name in _VARYING or not expr.args:
            return None
        args = [self.trend(arg, scope) for arg in expr.args]
        if name in _ORDER_PRESERVING and args[0].direction:
            return through(lambda value: function.body(scope, value), args[0])
        if any(isinstance(arg.at(self.start), (ListValue, AdValue)) for arg in args):
            return None  # their members may read the clock
        return self.opaque(run(expr, scope), *args)

    def opaque(self, value: Value, *inputs: Trend) -> Trend:
        """A value that lasts as long as its inputs do. Inputs that tick every second are only polled."""
        until = HORIZON
        for trend in inputs:
            change = trend.next_change(self.start)
            until = min(until, self.poll() if trend.direction and change < self.next_poll else change)
        return steady(value, until)

    def poll(self) -> int:
        self.guessed = True
        return self.next_poll
