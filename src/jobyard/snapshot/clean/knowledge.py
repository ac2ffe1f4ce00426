"""Settles what was found into names and secrets, and gives the names their aliases."""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote_from_bytes

from .aliases import AliasMap
from .learning import Findings
from .mentions import OPEN_SUFFIXES, mentions
from .rulebook import is_ordinary, vocabulary
from .searching import Search
from .table import GONE, Kind, Names

SHORTEST_STUMP = 6
_LONGEST_STUMP = 16
_COUNTRIES = b"uk de fr ch nl se dk fi es jp cn kr au nz ca br eu cz at be tw sg za ru io ai".split()
_ANY_HOST = Names(Kind.HOST, "")


@dataclass
class Knowledge:
    """`hosts` are full names with domains. `secrets` are removed wherever they stand, and are in no map."""

    kinds: dict[bytes, set[Kind]]
    aliases: dict[bytes, bytes] = field(default_factory=dict)
    hosts: set[bytes] = field(default_factory=set)
    secrets: set[bytes] = field(default_factory=set)
    by_job: set[tuple[bytes, bytes]] = field(default_factory=set)

    def is_distinct(self, name: bytes) -> bool:
        """Whether it can be replaced wherever it stands."""
        return not is_ordinary(name) or not self.kinds[name].isdisjoint((Kind.IP, Kind.MAC))

    def is_whole_word(self, name: bytes) -> bool:
        """Whether it means something else as a part of a longer word."""
        is_short = len(name) < 6 or re.fullmatch(rb"[\da-fA-F.:]+", name) is not None
        return is_short or self.kinds[name] == {Kind.PATH}

    @cached_property
    def _in_order(self) -> list[bytes]:
        return sorted(self.kinds)

    def continuations(self, kind: Kind, stump: bytes) -> list[bytes]:
        """Some of the longer names that begin so. `Kind.OTHER` is any kind."""
        found = []
        start = bisect_left(self._in_order, stump)
        for name in self._in_order[start : start + 50]:
            if name != stump and name.startswith(stump) and (kind is Kind.OTHER or kind in self.kinds[name]):
                found.append(name)
        return found

    def alias_of_stump(self, names: list[bytes]) -> bytes:
        names = sorted(names)
        # Beside `annabelle`, `annabelle.k` is most likely her mail address.
        if all(name.startswith(names[0] + b".") for name in names[1:]):
            return self.aliases[names[0]]
        stems = {self.aliases[name].rstrip(b"0123456789") for name in names}
        return (stems.pop() if len(stems) == 1 else b"name") + b"*"

    def domains(self) -> Iterator[bytes]:
        """The dotted names that must be searched for as a whole, since a label alone may be ordinary."""
        for host in self.hosts:
            labels = host.split(b".")
            first = 0 if is_ordinary(labels[0]) or len(labels) == 2 else 1
            yield from (b".".join(labels[n:]) for n in range(first, len(labels) - 1))

    def search(self) -> Search:
        """Finds all that can be replaced wherever it stands."""
        search = Search()
        for secret in self.secrets:
            search.add(spellings(secret), GONE.encode(), len(secret) < 10)
        distinct = list(filter(self.is_distinct, self.kinds))
        for name in distinct:
            is_address = not self.kinds[name].isdisjoint((Kind.IP, Kind.MAC))
            forms = _address_forms(name) if is_address else spellings(name)
            search.add(forms, self.aliases[name], self.is_whole_word(name))
        for domain in set(self.domains()):
            labels = domain.split(b".")
            suffix = [labels.pop()] if labels[-1] in OPEN_SUFFIXES else []
            search.add(
                [domain], b".".join([self.aliases.get(label, label) for label in labels] + suffix), True
            )
        for stump, names in self._stumps(distinct).items():
            search.add([stump], self.alias_of_stump(names), True, is_guess=True)
        return search

    def _stumps(self, distinct: list[bytes]) -> dict[bytes, list[bytes]]:
        """Any program may cut a user's or a host's name short, and say nothing of it."""
        stumps: dict[bytes, list[bytes]] = {}
        for name in distinct:
            if not self.kinds[name].isdisjoint((Kind.USER, Kind.HOST, Kind.GROUP)):
                for length in range(SHORTEST_STUMP, min(len(name), _LONGEST_STUMP + 1)):
                    if name[length - 1 : length].isalpha():
                        stumps.setdefault(name[:length], []).append(name)
        return {stump: names for stump, names in stumps.items() if not is_ordinary(stump)}


def spellings(name: bytes) -> set[bytes]:
    """As it is, and as JSON, ClassAds, URLs, C and Latin-1 write it."""
    if re.fullmatch(rb"[\w.-]+", name):
        return {name}
    text = name.decode(errors="surrogateescape")
    forms = {
        name,
        json.dumps(text)[1:-1].encode(),
        json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="surrogateescape"),
        quote_from_bytes(name).encode(),
    }
    if not name.isascii():
        forms.update(re.sub(rb"[\x80-\xff]", lambda m, f=f: f % m[0][0], name) for f in (b"\\%o", b"\\x%x"))  # type: ignore[misc]
        forms.add(text.upper().encode(errors="surrogateescape"))
        if max(text) <= "\xff" and len(text) > 3:
            forms.add(text.encode("latin-1"))
    return forms


def _address_forms(address: bytes) -> set[bytes]:
    """Host names and HTCondor's addresses have dashes for dots and colons."""
    is_like_a_time = re.fullmatch(rb"\d\d(?:\.\d\d){3}", address) and max(address.split(b".")) < b"60"
    return {address} if is_like_a_time else {address, re.sub(rb"[.:]", b"-", address)}


def settle(findings: Findings, aliases: AliasMap) -> Knowledge:
    _adopt_dotted(findings)
    kinds = {name: set(own) for name, own in aliases.kinds.items()}
    for kind, name in findings.names:
        if kind is not Kind.PATH:
            kinds.setdefault(name, set()).add(kind)
    _adopt_cut(findings.cut, kinds)
    search = Knowledge(kinds, dict.fromkeys(kinds, b"")).search()
    secrets = {token for token in findings.secrets if _is_secret(token) and not search.edits(token)}
    secrets.update(text for text in findings.prose if _is_telling(text) and text not in kinds)
    for kind, component in findings.names:
        if kind is Kind.PATH and component not in secrets:
            for name in _new_in(component, kinds, search):
                kinds.setdefault(name, set()).add(Kind.PATH)
    aliases.extend(kinds, _Lookalikes(kinds).shows_a_name)
    return Knowledge(aliases.kinds, aliases.aliases, findings.hosts, secrets, findings.by_job)


def _adopt_dotted(findings: Findings) -> None:
    """A dotted word is a host's name if it ends in a domain of the site's, or of the internet's."""
    domains = {host.split(b".", n)[-1] for host in findings.hosts for n in range(host.count(b"."))}
    for word in findings.dotted:
        labels = word.lower().split(b".")
        is_public = labels[-1] in OPEN_SUFFIXES or (len(labels) > 2 and labels[-1] in _COUNTRIES)
        is_local = any(b".".join(labels[n:]) in domains for n in range(1, len(labels) - 1))
        if is_local or (is_public and not all(map(is_ordinary, labels[:-1]))):
            for mention in mentions(_ANY_HOST, word):
                findings.add(mention)


def _adopt_cut(cut: Iterable[tuple[Kind, bytes, bytes]], kinds: dict[bytes, set[Kind]]) -> None:
    """What is the beginning of no known name is a name itself."""
    whole = Knowledge({name: set(own) for name, own in kinds.items()})
    for kind, name, mark in cut:
        if not (may_be_stump(name, mark) and whole.continuations(kind, name)):
            kinds.setdefault(name, set()).add(kind)


def may_be_stump(name: bytes, mark: bytes) -> bool:
    return bool(mark) or len(name) >= SHORTEST_STUMP


def _is_telling(text: bytes) -> bool:
    words = re.findall(rb"[a-z\x80-\xff]{3,}", text.lower())
    return not is_ordinary(text) and not vocabulary().issuperset(words)


def _is_secret(token: bytes) -> bool:
    is_a_value = re.fullmatch(rb"0x[\da-f]+|[\d.+TZ-]+|.*\.(?:so|c|h|cpp)[.\d]*", token)
    is_random = len(re.findall(rb"\d[A-Za-z]", token)) > 2
    return not is_a_value and token.lower() not in vocabulary() and (is_random or _is_telling(token))


def _new_in(component: bytes, kinds: dict[bytes, set[Kind]], search: Search) -> list[bytes]:
    """`ann-results` is Ann's alias and a new one, so that Ann keeps the one she has."""
    edits = search.edits(component)
    if component in kinds or not edits:
        return [] if component.isdigit() and component not in kinds else [component]
    edges = [0, *(edge for edit in edits for edge in edit[:2]), len(component)]
    rest = [component[a:b].strip(b"._- ") for a, b in zip(edges[::2], edges[1::2], strict=True)]
    is_apart = all(
        not component[a - 1 : a].isalnum() and not component[b : b + 1].isalnum() for a, b, _ in edits
    )
    return [text for text in rest if not is_ordinary(text)] if is_apart else [component]


class _Lookalikes:
    def __init__(self, kinds: Iterable[bytes]) -> None:
        self._names = {name.lower() for name in kinds if not is_ordinary(name)}

    def shows_a_name(self, alias: bytes) -> bool:
        spans = ((a, b) for a in range(len(alias)) for b in range(a + 6, len(alias) + 1))
        return any(alias[a:b] in self._names for a, b in spans)
