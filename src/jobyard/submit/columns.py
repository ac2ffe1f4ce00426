"""A column holds one value for each job of a queue statement.

Most settings are the same for all the jobs, so a column is either that one value or a list. No value is
itself a list: a ClassAd list travels as an expression.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice, repeat
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Column: TypeAlias = T | list[T]

_SAMPLED_JOBS = 200


def each(function: Callable[..., T], *columns: Any) -> Column[T]:
    """Applies a function to every job's values, calling it once for each distinct combination."""
    if not any(isinstance(column, list) for column in columns):
        return function(*columns)
    if len(columns) == 1:
        keys, call = columns[0], function
    else:
        keys, call = list(rows(columns)), lambda row: function(*row)
    if len(set(keys)) == len(keys):
        return list(map(call, keys))
    results = {key: call(key) for key in dict.fromkeys(keys)}
    return list(map(results.__getitem__, keys))


def rows(columns: Sequence[Any]) -> Iterable[tuple[Any, ...]]:
    """Each job's values. At least one column must be a list."""
    return zip(*(column if isinstance(column, list) else repeat(column) for column in columns), strict=False)


def sample(*columns: Any) -> Iterable[tuple[Any, ...]]:
    """The distinct values of the first jobs, which is enough to show a slip in the line that made them."""
    if not any(isinstance(column, list) for column in columns):
        return [columns]
    return dict.fromkeys(islice(rows(columns), _SAMPLED_JOBS))


def listed(column: Column[T]) -> list[T]:
    """The values that occur, perhaps with repeats."""
    return column if isinstance(column, list) else [column]


def filled(column: Column[T | None], default: T) -> Column[T]:
    if isinstance(column, list):
        return [default if value is None else value for value in column]
    return default if column is None else column


def compact(column: Column[T]) -> Column[T]:
    """The one value, where all the jobs turn out to share it."""
    if not isinstance(column, list):
        return column
    first = column[0]
    # The types are compared too, because 1, 1.0 and True are equal to Python and not to a ClassAd.
    if first == column[-1] and column.count(first) == len(column) and len(set(map(type, column))) == 1:
        return first
    return column
