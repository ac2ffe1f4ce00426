"""Takes a field's value apart into the names that it mentions: `ann@n1.lab.org` has three."""

from __future__ import annotations

import ipaddress
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from . import hostlists
from .rulebook import compiled, is_kept
from .table import Kind, Names, Trust

LONGEST_NAME = 1024
OPEN_SUFFIXES = frozenset(
    b"com org net edu gov mil int example local localdomain internal lan invalid".split()
)

_IPV4 = re.compile(rb"\d{1,3}(?:\.\d{1,3}){3}(?![\w-]|\.\w)")
_IPV6 = re.compile(rb"[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*")
_HOST = re.compile(rb"[\w\x80-\xff][\w\x80-\xff.+-]*")
_LABEL = re.compile(rb"[^.]+")
_COMPONENT = re.compile(rb"[^/]+")
_FILE_SUFFIX = re.compile(rb"(?:\.(?:out|err|log|txt|sh|py|sub|dag|pbs|dat|csv|json|conf|tar|gz|tgz|\d+))+\Z")
_OUTPUT_OF_A_JOB = re.compile(rb"(.+?)\.[oe]\d+(?:[.-][\w^]+)*")
_SYSTEM_PATH = re.compile(rb"/(?:usr|s?bin|lib\w*|etc|proc|sys|dev|run|boot|opt|var|snap)(?:/|\Z)")
_ADDED_SOFTWARE = re.compile(rb"/(?:opt|usr/local|var/tmp|dev/shm)/")
_HOMES = re.compile(rb"(?:/export|/nfs|/var)?/(?:home\d*|[uU]sers)/")
# Below these lie an installation's own files, whose names are also those of programs and functions.
_INSTALLED = re.compile(rb"s?bin|lib(?:64|exec)?|etc|include|src|share|spool|\w+_(?:priv|logs)|datastore")
_SOURCE_FILE = re.compile(rb"\.(?:[chS]|cpp|cc|hpp|rs|so[.\d]*)\Z")
_NAMED_BY_ID = re.compile(rb"\d.*\.(?:OU|ER|SC|JB|TK|CK)|pbs\.\d.*|slurm-[%\w]+\.out|[.~*]+")


class Mention(NamedTuple):
    """`mark` is None if the name is whole, and otherwise what says that it may be cut: *, + or nothing."""

    start: int
    end: int
    kind: Kind
    name: bytes
    trust: Trust
    mark: bytes | None = None
    listed: tuple[bytes, ...] = ()
    """The hosts that a range stands for."""
    dotted: bytes = b""
    """The full host name that this label begins."""


def values(rule: Names, text: bytes) -> set[bytes]:
    """`text` is already reversed for a rule that wants it so."""
    found = set(compiled(rule.pattern).findall(text))
    return {value[::-1] for value in found} if rule.is_backwards else found


def mentions(rule: Names, value: bytes) -> Iterator[Mention]:
    for start, end in _items(rule, value):
        yield from _named(rule, _in_item(rule, value, start, end))


def items(rule: Names, value: bytes) -> list[bytes]:
    return [value[start:end] for start, end in _items(rule, value)]


def mentions_in_item(rule: Names, item: bytes) -> Iterator[Mention]:
    """Of one of `items`, or of a value that is no list."""
    return (
        _named(rule, _in_item(rule, item, 0, len(item)))
        if rule.each or rule.has_ranges
        else mentions(rule, item)
    )


def _named(rule: Names, found: list[Mention]) -> Iterator[Mention]:
    for mention in found:
        name = mention.name
        if rule.is_escaped and b"\\" in name:
            name = _unescaped(name)
        if len(name) <= LONGEST_NAME and not is_kept(mention.kind, name):
            yield mention._replace(name=name)


def _items(rule: Names, value: bytes) -> Iterator[tuple[int, int]]:
    if rule.has_ranges:
        return (match.span() for match in hostlists.ITEM.finditer(value))
    if callable(rule.each):
        return iter(rule.each(value))
    if rule.each:
        return (match.span(match.lastindex or 0) for match in compiled(rule.each).finditer(value))
    return iter([(len(value) - len(value.lstrip()), len(value.rstrip()))])


def _unescaped(name: bytes) -> bytes:
    try:
        text: str = json.loads('"' + name.decode(errors="surrogateescape") + '"', strict=False)
        return text.encode(errors="surrogateescape")
    except ValueError:
        return re.sub(rb"\\(.)", rb"\1", name)


def _in_item(rule: Names, value: bytes, start: int, end: int) -> list[Mention]:
    item, mark = value[start:end], b""
    if is_kept(rule.kind, item):
        return []
    if rule.has_ranges and b"[" in item and (hosts := hostlists.expanded(item)):
        return [Mention(start, end, Kind.HOST, item, rule.trust, listed=tuple(hosts))]
    if rule.may_be_cut:
        mark = next((mark for mark in (b"*", b"+", b"...") if item.endswith(mark)), b"")
        item = item[: len(item) - len(mark)]
    found = list(_parts(rule.kind, item, start, rule.trust))
    if rule.may_be_cut and found and found[-1].end == start + len(item):
        # What may be cut short says nothing reliable about a domain.
        found = [mention._replace(dotted=b"") for mention in found]
        found[-1] = found[-1]._replace(mark=mark)
    return found


def _parts(kind: Kind, item: bytes, at: int, trust: Trust) -> Iterator[Mention]:
    if kind in (Kind.HOST, Kind.DOMAIN, Kind.IP):
        yield from _host(kind, item, at, trust)
    elif kind is Kind.PATH:
        yield from _path(item, at, trust)
    elif kind in (Kind.USER, Kind.GROUP, Kind.EMAIL, Kind.QUEUE):
        name, _, host = item.partition(b"@")
        bare = name.lstrip(b"+-")  # an access list's sign
        kind = Kind.USER if kind is Kind.EMAIL else kind
        yield Mention(at + len(name) - len(bare), at + len(name), kind, bare, trust)
        for each in re.finditer(rb"[^@]+", host):  # PBS has Server@head@head.lab.org
            yield from _host(Kind.HOST, each[0], at + len(name) + 1 + each.start(), trust)
    else:
        yield Mention(at, at + len(item), kind, item.lower() if kind is Kind.MAC else item, trust)


def _host(kind: Kind, item: bytes, at: int, trust: Trust) -> Iterator[Mention]:
    if b"@" in item:
        user = item.partition(b"@")[0]
        yield from _parts(Kind.USER, user, at, Trust.LIKELY if trust is Trust.SURE else trust)
        at, item = at + len(user) + 1, item[len(user) + 1 :]
    if address := _address(item):
        if not _is_everyones(address[0]):
            yield Mention(at + address.start(), at + address.end(), Kind.IP, address[0].lower(), Trust.SURE)
        return
    if kind is Kind.IP or not (host := _HOST.search(item)):
        return
    name = host[0].rstrip(b".+-").lower()
    if is_kept(Kind.HOST, name) or re.fullmatch(rb"[\d.]*\.\d*", name):
        return
    labels = list(_LABEL.finditer(name))
    is_open = len(labels) > 1 and labels[-1][0] in OPEN_SUFFIXES
    if item[: host.start()].endswith(b".") or (is_open and len(labels) == 2):
        kind = Kind.DOMAIN
    at += host.start()
    for label in labels[: -1 if is_open else None]:
        dotted = name if label.start() == 0 and len(labels) > 1 else b""
        yield Mention(at + label.start(), at + label.end(), kind, label[0], trust, dotted=dotted)
        kind = Kind.DOMAIN


def _address(item: bytes) -> re.Match[bytes] | None:
    start = len(item) - len(item.lstrip(b"<[+-"))
    for pattern in (_IPV4, _IPV6):
        if found := pattern.match(item, start):
            try:
                ipaddress.ip_address(found[0].decode())
            except ValueError:
                continue
            return found
    return None


def _is_everyones(text: bytes) -> bool:
    address = ipaddress.ip_address(text.decode())
    address = getattr(address, "ipv4_mapped", None) or address
    is_mask = text.startswith(b"255.") or text.lower() in (b"fe00::0", b"fe00::", b"fe80::")
    return address.is_loopback or address.is_unspecified or address.is_multicast or is_mask


def _path(item: bytes, at: int, trust: Trust) -> Iterator[Mention]:
    if remote := re.match(rb"([^/:\s]+):(?=/)(?!//)", item):
        yield from _host(Kind.HOST, remote[1], at, trust)
        at, item = at + remote.end(), item[remote.end() :]
    components = list(_COMPONENT.finditer(item))
    if home := _HOMES.match(item):
        components = [component for component in components if component.start() >= home.end()]
        if components:
            owner = components.pop(0)
            yield Mention(at + owner.start(), at + owner.end(), Kind.USER, owner[0], _at_least(trust))
        trust = _at_least(trust)
    elif _SYSTEM_PATH.match(item):
        if trust is not Trust.SURE or not _ADDED_SOFTWARE.match(item):
            return
        trust = Trust.LIKELY
    for component in components:
        if _INSTALLED.fullmatch(component[0]) and (trust is not Trust.SURE or _is_installation(item)):
            return
        if _NAMED_BY_ID.fullmatch(component[0]) or (
            trust is not Trust.SURE and _SOURCE_FILE.search(component[0])
        ):
            continue
        start = at + component.start()
        if job := _OUTPUT_OF_A_JOB.fullmatch(component[0]):
            yield Mention(start, start + job.end(1), Kind.JOB, job[1], trust)
        else:
            stem = _FILE_SUFFIX.sub(b"", component[0])
            is_mount = component.start() == 1 and trust is Trust.SURE
            yield Mention(start, start + len(stem), Kind.PATH, stem, Trust.LIKELY if is_mount else trust)


def _is_installation(path: bytes) -> bool:
    return re.search(rb"_priv\b|_logs\b|/sbin/|/site-packages/|/src/.*\.(?:[ch]|cpp)\Z", path) is not None


def _at_least(trust: Trust) -> Trust:
    return Trust.SURE if trust is Trust.LIKELY else trust
