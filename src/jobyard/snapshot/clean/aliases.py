"""The map from names to aliases, which stays at the site."""

from __future__ import annotations

import json
import os
import random
import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from jobyard.errors import InputError, UnavailableError

from . import hostlists
from .table import Kind

FORMAT = 1
MOST_BYTES = 1 << 30
# The width of the narrowest columns in which the systems print names.
_WIDTH = 8
_STEMS = {Kind.PROJECT: "proj", Kind.ACCOUNT: "acct", Kind.RESOURCE: "res", Kind.DOMAIN: "dom"}
_ALIAS = re.compile(rb"[a-z]{2,8}\d{2,}")
_RANGE_OF_ALIASES = re.compile(rb"\b[a-z]+\[[\d,-]+\]")


class AliasMap:
    """`aliases` and `kinds` are by name. `names` is by alias, and also has those that were given up."""

    def __init__(self) -> None:
        self.aliases: dict[bytes, bytes] = {}
        self.kinds: dict[bytes, set[Kind]] = {}
        self.names: dict[bytes, bytes] = {}

    @classmethod
    def load(cls, path: Path) -> AliasMap:
        """A file that is empty or does not exist is an empty map."""
        loaded = cls()
        try:
            if not path.is_file() and path.exists():
                raise InputError(f"{path} is not a map of aliases: it is not a regular file")
            if path.stat().st_size > MOST_BYTES:
                raise ValueError("it is too large")
            if text := path.read_bytes():
                loaded._fill(json.loads(text), path)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{path} is not a map of aliases: {cause}\n  give one that jobyard wrote, or a new name"
            ) from None
        return loaded

    def _fill(self, stored: dict[str, object], path: Path) -> None:
        if stored["format"] != FORMAT:
            raise InputError(f"{path} has format {stored['format']!r}, and this jobyard reads {FORMAT}")
        for text, entry in stored["aliases"].items():  # type: ignore[attr-defined]
            alias, name = text.encode(), entry["name"].encode(errors="surrogateescape")
            if not _ALIAS.fullmatch(alias) or not name:
                raise ValueError(f"{text!r} is no alias of a name")
            self.names[alias], self.aliases[name] = name, alias
            self.kinds[name] = {Kind(kind) for kind in entry["kinds"]} or {Kind.OTHER}

    def save(self, path: Path) -> None:
        """Refuses to lose what another snapshot has added to the file since it was loaded."""
        if not AliasMap.load(path).names.items() <= self.names.items():
            raise InputError(f"{path} was changed while the snapshot was taken\n  take it again")
        rows = ",\n".join(
            f' "{alias.decode()}": '
            + json.dumps({"name": name.decode(errors="surrogateescape"), "kinds": sorted(self.kinds[name])})
            for alias, name in self.names.items()
        )
        temporary = None
        try:
            path = path.resolve()
            descriptor, temporary = tempfile.mkstemp(prefix=f".{path.name[:100]}.", dir=path.parent)
            with open(descriptor, "w") as file:
                file.write(f'{{"format": {FORMAT}, "aliases": {{\n{rows}\n}}}}\n')
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, path)
        except OSError as error:
            raise UnavailableError(f"cannot write the map {path}: {error.strerror}") from None
        finally:
            if temporary:
                with suppress(OSError):
                    os.unlink(temporary)

    def extend(self, kinds: Mapping[bytes, set[Kind]], shows_a_name: Callable[[bytes], bool]) -> None:
        """Gives each name an alias that `shows_a_name` does not refuse."""
        for name, own in kinds.items():
            self.kinds.setdefault(name, set()).update(own)
        waiting = [
            name for name in self.kinds if name not in self.aliases or shows_a_name(self.aliases[name])
        ]
        counts: dict[str, int] = {}
        for name in _shuffled(waiting):
            kind = next(kind for kind in Kind if kind in self.kinds[name])
            alias = self._next(_STEMS.get(kind, kind.value), counts, shows_a_name)
            self.names[alias], self.aliases[name] = name, alias

    def _next(self, usual: str, counts: dict[str, int], shows_a_name: Callable[[bytes], bool]) -> bytes:
        stem, refused = usual, 0
        while True:
            counts[stem] = counts.get(stem, 0) + 1
            alias = f"{stem}{counts[stem]:0{_WIDTH - len(stem)}}".encode()
            if alias in self.names:
                continue
            if not shows_a_name(alias):
                return alias
            # The site's own names look like ours.
            stem = usual[0] + "xzqjkvwy"[refused % 8] * (1 + refused // 8 % 3)
            refused += 1

    def reveal(self, text: bytes) -> bytes:
        """Puts the names back."""

        def unfold(match: re.Match[bytes]) -> bytes:
            aliases = hostlists.expanded(match[0])
            return b",".join(aliases) if aliases and all(a in self.names for a in aliases) else match[0]

        def name(match: re.Match[bytes]) -> bytes:
            word = match[0].lower()
            # An alias may stand at the end of a longer word.
            start = next((n for n in range(len(word)) if word[n:] in self.names), None)
            return match[0] if start is None else match[0][:start] + self.names[word[start:]]

        return re.sub(rb"[A-Za-z]{2,8}\d{2,}", name, _RANGE_OF_ALIASES.sub(unfold, text))


def _shuffled(names: list[bytes]) -> list[bytes]:
    """An alias's number says nothing of its name, except that `n1` and `n2` stay neighbours, for ranges."""
    families: dict[bytes, list[bytes]] = {}
    for name in names:
        families.setdefault(name.rstrip(b"0123456789"), []).append(name)
    order = list(families.values())
    random.SystemRandom().shuffle(order)
    return [name for family in order for name in sorted(family, key=lambda name: (len(name), name))]
