"""The jobs that a queue log describes, kept by playing its records."""

from __future__ import annotations

import re
from collections.abc import Container

from .attributes import MALFORMED, SECRET, Member, Members, respelled

Ad = dict[str, Member]
"""By name in lower case."""
Key = tuple[int, int]

CLUSTER_AD = -1

_NEW, _DESTROY, _SET, _DELETE, _BEGIN, _COMMIT, _SEQUENCE = map(str, range(101, 108))
_KEY = re.compile(r"([0-9]{1,10})\.(-?[0-9]{1,9})")
_LAST_CLUSTER = 2**31 - 1


def _key(text: str) -> Key | None:
    """None for what is neither a job nor a cluster: the header, users, job sets, a cluster's private ad."""
    if (match := _KEY.fullmatch(text)) is None:
        return None
    cluster, proc = int(match[1]), int(match[2])
    return (cluster, proc) if 0 < cluster <= _LAST_CLUSTER and proc >= CLUSTER_AD else None


class Table:
    def __init__(self, shown: Container[Key] | None) -> None:
        """`shown` has the jobs whose end is worth telling of; None stands for all."""
        self.clusters: dict[int, dict[int, Ad]] = {}
        """Each one's ads by proc id. A job may come before its cluster's ad."""
        self.changed: set[Key] = set()
        self.left: dict[Key, tuple[Ad, Ad]] = {}
        """The last that was seen of each job: its cluster's ad and its own."""
        self.shown = shown
        self.bad_lines: list[int] = []
        self.line_number = 0
        self._members = Members(" ")
        self._outlasted: set[Key] = set()
        """Clusters' ads that are destroyed, but from which jobs that outlast them still inherit."""
        self._transaction: list[tuple[int, list[str]]] | None = None
        self._last_key: tuple[str, Key | None] = ("", None)

    def ad(self, key: Key) -> Ad | None:
        return self.clusters.get(key[0], {}).get(key[1])

    def play(self, lines: list[str]) -> None:
        for number, line in enumerate(lines, self.line_number + 1):
            words = line.split(" ", 2)
            if words[0] == _BEGIN:
                self._transaction = []  # one that was open died with its schedd
            elif words[0] == _COMMIT:
                for record in self._transaction or ():
                    self._apply(*record)
                self._transaction = None
            elif self._transaction is None:
                self._apply(number, words)
            else:
                self._transaction.append((number, words))
        self.line_number += len(lines)

    def _apply(self, number: int, words: list[str]) -> None:
        operation = words[0]
        if len(words) < 2 or operation not in (_SET, _DELETE, _NEW, _DESTROY):
            if operation != _SEQUENCE and any(words):
                self.bad_lines.append(number)
            return
        if words[1] != self._last_key[0]:
            self._last_key = (words[1], _key(words[1]))
        if (key := self._last_key[1]) is None:
            return
        ad, rest = self.ad(key), words[2] if len(words) > 2 else ""
        if ad is None or key in self._outlasted:
            if operation != _NEW:
                return
            self._create(key, rest.split())
        elif operation == _SET:
            member = self._members[rest]
            if member is MALFORMED:
                self.bad_lines.append(number)
            elif member is not SECRET:
                _put(ad, member)
        elif operation == _DELETE:
            ad.pop(rest.strip().lower(), None)
        elif operation == _DESTROY:
            self._destroy(key, ad)
        self.changed.add(key)

    def _create(self, key: Key, types: list[str]) -> None:
        ad: Ad = {}
        if key[1] == CLUSTER_AD:
            given = zip(("MyType", "TargetType"), types, strict=False)
            lines = [f'{name} "{value}"' for name, value in given if value.isascii() and value.isalnum()]
            lines.append(f"ClusterId {key[0]}")
        else:
            lines = [f"ProcId {key[1]}"]
        for line in lines:
            _put(ad, self._members[line])
        self.clusters.setdefault(key[0], {})[key[1]] = ad
        self.left.pop(key, None)
        self._outlasted.discard(key)

    def _destroy(self, key: Key, ad: Ad) -> None:
        ads = self.clusters[key[0]]
        if key[1] != CLUSTER_AD and (self.shown is None or key in self.shown):
            self.left[key] = (ads.get(CLUSTER_AD, {}), ad)
        if key[1] == CLUSTER_AD:
            self._outlasted.add(key)
        else:
            del ads[key[1]]
        if len(ads) == ((key[0], CLUSTER_AD) in self._outlasted):
            del self.clusters[key[0]]
            self._outlasted.discard((key[0], CLUSTER_AD))


def _put(ad: Ad, member: Member) -> None:
    """A name keeps its first spelling."""
    lowered = member[0].lower()
    ad[lowered] = respelled(member, ad[lowered][0]) if lowered in ad else member
