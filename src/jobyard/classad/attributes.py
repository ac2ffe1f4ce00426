"""Case-insensitive reading of layered dicts in JSON form."""

from collections.abc import Mapping
from typing import Any, Final

from jobyard.classad.jsonform import from_json
from jobyard.classad.nodes import Expr, Literal
from jobyard.classad.values import ERROR
from jobyard.errors import InputError

ABSENT: Final = object()
_LARGE_LAYER = 256  # below this, a scan costs less than building an index
_MOST_SCANS = 1000


class Attributes:
    """A view over mappings, in which earlier ones win. Nothing is copied or parsed until it is read."""

    __slots__ = ("_indexes", "_scans", "layers")

    def __init__(self, *layers: Mapping[str, Any]) -> None:
        self.layers = layers
        self._indexes: dict[int, dict[str, str]] | None = None
        self._scans = 0

    def stored(self, name: str) -> Any:
        """The attribute's value as its layer holds it, or ABSENT."""
        for layer in self.layers:
            value = layer.get(name, ABSENT)
            if value is not ABSENT:
                return value
            length, lowered = len(name), name.lower()
            if len(layer) < _LARGE_LAYER and self._scans < _MOST_SCANS:
                self._scans += 1
                for key in layer:
                    if len(key) == length and key.lower() == lowered:
                        return layer[key]
            elif (spelling := self._index(layer).get(lowered)) is not None:
                return layer.get(spelling, ABSENT)
        return ABSENT

    def _index(self, layer: Mapping[str, Any]) -> dict[str, str]:
        if self._indexes is None:
            self._indexes = {}
        if id(layer) not in self._indexes:
            self._indexes[id(layer)] = {key.lower(): key for key in layer}
        return self._indexes[id(layer)]

    def lookup(self, name: str) -> Expr | None:
        """The attribute's expression. A stored value that is not valid reads as `error`."""
        value = self.stored(name)
        return None if value is ABSENT else to_expression(value)

    def entries(self) -> tuple[tuple[str, Expr], ...]:
        """Every attribute's name and expression."""
        winners = {name.lower(): (name, layer) for layer in reversed(self.layers) for name in layer}
        return tuple((name, to_expression(layer[name])) for name, layer in winners.values())

    def __contains__(self, name: str) -> bool:
        return self.stored(name) is not ABSENT


def to_expression(stored: Any) -> Expr:
    try:
        return from_json(stored)
    except InputError:
        return Literal(ERROR)
