"""The table of built-in functions."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from jobyard.classad.values import Value

Body = TypeVar("Body", bound=Callable[..., Value])


class Function(NamedTuple):
    """`body` takes the caller's scope, then the arguments: their values, or their unevaluated trees."""

    body: Callable[..., Value]
    fewest: int
    most: int | None
    takes_trees: bool


FUNCTIONS: dict[str, Function] = {}


def builtin(*names: str, takes_trees: bool = False) -> Callable[[Body], Body]:
    """Register a function. Its Python signature says how many arguments it accepts."""

    def register(body: Body) -> Body:
        declared = body.__code__.co_argcount - 1
        has_star_args = body.__code__.co_flags & 0x04
        fewest = declared - len(body.__defaults__ or ())
        for name in names:
            FUNCTIONS[name.lower()] = Function(body, fewest, None if has_star_args else declared, takes_trees)
        return body

    return register


def find(name: str, count: int) -> Function | None:
    """The function of that name, if it accepts `count` arguments."""
    function = FUNCTIONS.get(name.lower())
    if function is None or count < function.fewest or (function.most is not None and count > function.most):
        return None
    return function
