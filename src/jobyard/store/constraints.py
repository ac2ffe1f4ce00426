"""Compiles a constraint to SQL.

The SQL may pass a job that does not match, and the evaluator has the last word. It never rules out one that
does. So each part is compiled for one outcome, true or false: undefined and error are neither.
"""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from jobyard import classad
from jobyard.classad import UNDEFINED, Attribute, Binary, Call, Expr, Literal, Logical, Unary, Value
from jobyard.classad.operators import BINARY
from jobyard.classad.scopes import SCOPE_NAMES
from jobyard.classad.text import folded
from jobyard.model.access import is_public, stands_in
from jobyard.model.job import JOB_STATUS, State

from .indexing import COLUMNS, EXACT_AS_REAL, Term
from .narrowing import ANY, NONE, Narrowing, all_of, any_of

_MOST_COMPARISONS = 200
_MOST_READ_FROM_JSON = 12
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!=", "=?=": "=?=", "=!=": "=!="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "==", "=?=": "=!=", "=!=": "=?="}
_COLUMNS = {name.lower(): column for name, column in COLUMNS.items()}
_IDS = {"clusterid": "(key >> 32)", "procid": "(key & 0x7FFFFFFF)"}
_NOT_AS_STORED = SCOPE_NAMES | {*_IDS, "jobstatus", "globaljobid", "out", "err", "currenttime", "servertime"}
_ARITHMETIC = (Literal, classad.Parens, Unary, Binary, classad.Chain)
_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")
_GLOBAL_ID = re.compile(r"#([0-9]{1,9})\.[0-9]+#[0-9]+\Z")

# The limit keeps SQLite from working a subquery's column out anew at each mention.
_ONCE = "LIMIT -1 OFFSET 0"
_FROM_JSON = rf"""(SELECT CASE
        WHEN j IS NULL THEN NULL
        WHEN j GLOB '[-0-9tf]*' THEN iif(j ->> '$' BETWEEN -9e15 AND 9e15, j ->> '$', '')
        WHEN j GLOB '"*' AND NOT instr(j, '\') THEN CAST(j ->> '$' AS BLOB)
        ELSE '' END
    FROM (SELECT coalesce(lower(attrs) -> '$.{{0}}',
        (SELECT lower(ad) -> '$.{{0}}' FROM clusters WHERE id = key >> 32)) AS j {_ONCE}))"""


class Compiler:
    def __init__(self, now: float, confined_to: int | None, derives_attributes: bool) -> None:
        """The last two are those of the reader."""
        self.bindings: dict[str, Any] = {}
        self._now = now
        self._derives_attributes = derives_attributes
        self._comparisons = self._read_from_json = 0
        self._is_own = None
        if confined_to is not None:
            self._is_own = f"(SELECT uid FROM clusters WHERE id = key >> 32) IS {confined_to:d}"

    def bind(self, value: Any) -> str:
        name = f"v{len(self.bindings)}"
        self.bindings[name] = value
        return ":" + name

    @contextlib.contextmanager
    def passing_bindings(self) -> Iterator[None]:
        """Forgets what is bound within, so that a statement which is made again has the same text."""
        before = dict(self.bindings)
        yield
        self.bindings = before

    def guard(self, column: str) -> str | None:
        """What a job must satisfy for the reader to see this column, unless anyone may."""
        names = (name for name, each in COLUMNS.items() if each == column)
        return None if all(map(is_public, names)) else self._is_own

    def term(self, name: str) -> str:
        """SQL for an attribute as the reader sees it: as `indexing.term_of`, but with reals and booleans."""
        name = name.lower()
        if name in _NOT_AS_STORED or not _PLAIN_NAME.fullmatch(name):
            return "''"
        sql = _COLUMNS.get(name) or _FROM_JSON.format(name)
        if self._is_own is None or is_public(name):
            return sql
        return f"""iif({self._is_own}, {sql}, {"''" if stands_in(name) else "NULL"})"""

    def narrow(self, expr: Expr, outcome: bool = True) -> Narrowing:
        match expr := classad.strip_parens(expr):
            case Logical(op, operands):
                parts = [self.narrow(operand, outcome) for operand in operands]
                return all_of(parts) if (op == "&&") == outcome else any_of(parts)
            case Unary("!", operand):
                return self.narrow(operand, not outcome)
            case Literal(value):
                return ANY if classad.truth(value) is outcome else NONE
            case Call(function, (argument,)) if function.lower() == "isundefined":
                return self.narrow(Binary("=?=", argument, Literal(UNDEFINED)), outcome)
            case Attribute():
                return self.narrow(Binary("!=", expr, Literal(0)), outcome)
            case Binary(op, left, right) if op in _MIRRORED:
                for test, subject, other in ((op, left, right), (_MIRRORED[op], right, left)):
                    if (name := _name_of(subject)) and _is_constant(other):
                        return self._compare(name, test if outcome else _OPPOSITE[test], other)
        return ANY

    def _compare(self, name: str, op: str, constant: Expr) -> Narrowing:
        self._comparisons += 1
        if self._comparisons > _MOST_COMPARISONS:
            return ANY
        value = classad.evaluate(constant, now=self._now)
        if isinstance(value, (int, float)) and not abs(value) < EXACT_AS_REAL:
            return ANY
        if not (value is UNDEFINED or isinstance(value, (int, float, str))):
            return ANY
        if name == "jobstatus":
            return self._compare_status(op, value)
        if name in _IDS:
            return self._compare_id(name, op, value)
        if name == "globaljobid" and op in ("==", "=?=") and self._derives_attributes:
            found = _GLOBAL_ID.search(value) if isinstance(value, str) else None
            return self._compare_id("clusterid", "==", int(found[1])) if found else ANY
        if name in _COLUMNS:
            return self._compare_column(name, op, value)
        self._read_from_json += 1
        test = self._test("v", op, value, is_column=False)
        if test is None or (term := self.term(name)) == "''" or self._read_from_json > _MOST_READ_FROM_JSON:
            return ANY
        return Narrowing(f"(SELECT {test} FROM (SELECT {term} AS v {_ONCE}))")

    def _compare_status(self, op: str, value: Value) -> Narrowing:
        def may_match(state: State) -> bool:
            statuses: tuple[float, ...] = (JOB_STATUS[state],)
            if not self._derives_attributes:
                if state in (State.IDLE, State.REMOVED):  # where an ad with any other status is put
                    return True
                statuses += (6,) if state is State.RUNNING else ()
                statuses += tuple(map(float, statuses))
            return any(BINARY[op](status, value) is True for status in statuses)

        return in_states(filter(may_match, State))

    def _compare_id(self, name: str, op: str, value: Value) -> Narrowing:
        if op == "=!=" or not isinstance(value, (int, float)):
            return ANY
        op = op.replace("=?=", "==")
        ranges = {"cluster": span} if name == "clusterid" and (span := _range(op, value)) else {}
        return Narrowing(f"{_IDS[name]} {op} {self.bind(value)}", ranges=ranges)

    def _compare_column(self, name: str, op: str, value: Value) -> Narrowing:
        column, term = _COLUMNS[name], self.term(name)
        if (test := self._test(term, op, value, is_column=True)) is None:
            return ANY
        if term != column and BINARY[op](UNDEFINED, value) is True:
            return Narrowing(test)  # others' jobs match, wherever they lie in the index
        span = _range(op, value) if isinstance(value, (int, float)) else None
        return Narrowing(
            test,
            {column: frozenset({_comparable(value)})} if op in ("==", "=?=") else {},
            {column: span} if span else {},
            {column: self._test(column, op, value, is_column=True) or "1"},
        )

    def _test(self, term: str, op: str, value: Value, is_column: bool) -> str | None:
        """None if it rules nothing out. SQLite puts numbers before the opaque mark, and strings after."""
        bound = self.bind(_comparable(value))
        if op == "=?=":
            test = f"{term} IS {bound}"
        elif op != "=!=":
            test = f"{term} {op} {bound} AND {term} {'>' if isinstance(value, str) else '<'} ''"
        elif value is UNDEFINED or (is_column and type(value) is int):
            test = f"{term} IS NOT {bound}"
        else:
            return None  # equal terms may differ in case or in type
        if not is_column and isinstance(value, (int, float)):
            # SQLite may round the last digit of a real otherwise than Python does.
            is_close = f"{term} != 0 AND abs({term} - {bound}) <= abs({bound}) / 1e14"
            test += f" OR typeof({term}) = 'real' AND {is_close}"
        return f"({test} OR {term} = '')"


def in_states(states: Iterable[State]) -> Narrowing:
    numbers = sorted(set(map(int, states)))
    if len(numbers) in (0, len(State)):
        return ANY if numbers else NONE
    return Narrowing(f"state IN ({', '.join(map(str, numbers))})", {"state": frozenset(numbers)})


def column_of(name: str) -> str | None:
    return _COLUMNS.get(name.lower())


def _comparable(value: Value) -> Term:
    return folded(value) if isinstance(value, str) else value if isinstance(value, (int, float)) else None


def _range(op: str, number: float) -> tuple[int, int] | None:
    """Of the integers that may compare so with the number."""
    below, above = math.floor(number), math.ceil(number)
    return {
        "<": (-EXACT_AS_REAL, above - 1),
        "<=": (-EXACT_AS_REAL, below),
        ">": (below + 1, EXACT_AS_REAL),
        ">=": (above, EXACT_AS_REAL),
        "==": (above, below),
        "=?=": (above, below),
    }.get(op)


def _name_of(expr: Expr) -> str | None:
    match classad.strip_parens(expr):
        case Attribute(name, None, False):
            return name.lower()
        case Attribute(name, Attribute(scope, None, False)) if scope.lower() == "my":
            return name.lower()
    return None


def _is_constant(expr: Expr) -> bool:
    """Arithmetic on literals and the clock, which is cheap to work out."""
    return all(isinstance(node, _ARITHMETIC) or _is_clock(node) for node in classad.walk(expr))


def _is_clock(node: Expr) -> bool:
    match node:
        case Call(name, ()):
            return name.lower() == "time"
        case Attribute(name, None, False):
            return name.lower() == "currenttime"
    return False
