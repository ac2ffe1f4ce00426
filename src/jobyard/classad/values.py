"""What expressions evaluate to."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Final, TypeAlias

if TYPE_CHECKING:
    from jobyard.classad.attributes import Attributes
    from jobyard.classad.evaluation import Evaluation
    from jobyard.classad.nodes import Expr

INT_MIN = -(1 << 63)
INT_MAX = (1 << 63) - 1


class Special(Enum):
    UNDEFINED = "undefined"
    ERROR = "error"

    def __repr__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        return False


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR


@dataclass(frozen=True, slots=True)
class AbsTime:
    """An instant, and the offset east of UTC, in seconds, at which it is shown."""

    seconds: int
    offset: int


@dataclass(frozen=True, slots=True)
class RelTime:
    seconds: float


class AdValue:
    """An ad in its place: inside `parent`, or at the top and perhaps matched with `other`.

    It is both the value of an ad and the scope in which that ad's expressions are evaluated.
    """

    __slots__ = ("attributes", "evaluation", "other", "parent")

    def __init__(self, attributes: Attributes, evaluation: Evaluation, parent: AdValue | None = None) -> None:
        self.attributes = attributes
        self.evaluation = evaluation
        self.parent = parent
        self.other: AdValue | None = None


@dataclass(frozen=True, slots=True)
class ListValue:
    """A list. Its members stay unevaluated until something reads them."""

    items: tuple[Expr, ...]
    scope: AdValue = field(compare=False, repr=False)


Scalar: TypeAlias = bool | int | float | str | Special | AbsTime | RelTime
Value: TypeAlias = Scalar | ListValue | AdValue


def truth(value: Value) -> bool | None:
    """The value as a condition: numbers count, and anything else that is not a boolean is None."""
    return value != 0 if isinstance(value, (int, float)) else None


def wrap(number: int, bits: int = 64) -> int:
    """Overflow as a two's complement integer does."""
    half = 1 << (bits - 1)
    return (number + half) % (half << 1) - half


def truncate(number: float) -> int:
    """A real as a 64-bit integer. What does not fit is INT_MIN, as in HTCondor on x86-64."""
    return int(number) if INT_MIN <= number <= INT_MAX else INT_MIN
