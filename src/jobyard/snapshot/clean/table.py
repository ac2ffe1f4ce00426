"""How a system says where its formats hold names, and which values are removed.

Rules only have to *find* a name once: it is then replaced wherever it occurs, in any file. But a name such
as `1` or `test` is replaced only where a rule finds it, so give a rule for every field that holds names.
Removal comes first, and nothing is learnt from what was removed.

Patterns are matched against bytes with `re.MULTILINE`, in pieces of about a megabyte that end between
records. A rule runs only on text that has one of its `needles`. In rules for logs, begin the pattern with
literal text, which is ten times faster to search for than `^`, `\\b` or a choice.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

GONE = "REMOVED"
"""What stands in the place of a removed value."""


class Kind(enum.StrEnum):
    """A name that has several kinds is labelled with the first."""

    USER = "user"  # also user@host
    GROUP = "group"
    HOST = "host"  # also with a domain or a port, or an address
    DOMAIN = "domain"
    IP = "ip"
    MAC = "mac"
    EMAIL = "mail"
    PERSON = "person"
    PROJECT = "project"
    ACCOUNT = "account"
    QUEUE = "queue"  # also partitions and qualities of service
    RESERVATION = "resv"
    HOOK = "hook"
    RESOURCE = "resource"
    JOB = "job"
    PATH = "path"  # also host:path; each component is a name
    OTHER = "name"


class Trust(enum.Enum):
    SURE = enum.auto()
    """Whatever stands here is a name."""
    LIKELY = enum.auto()
    """It is, unless it is a number or an ordinary word that is not known as a name of this kind."""
    KNOWN = enum.auto()
    """Nothing is learnt here, but a known name of this kind is replaced."""


ITEMS = r"[^\s,\"']+"
"""For `Names.each`: a list with commas or spaces."""


@dataclass(frozen=True, eq=False)
class Names:
    """The pattern's only group holds a name."""

    kind: Kind
    pattern: str
    needles: tuple[str, ...] = ()
    each: str | Callable[[bytes], Iterable[tuple[int, int]]] | None = None
    """The group holds several: each match of this in it (or of its only group), or each span it gives."""
    trust: Trust = Trust.SURE
    is_escaped: bool = False
    """Backslashes escape, as in JSON and ClassAds."""
    is_bare: bool = False
    """A number in JSON, whose alias needs quotes."""
    may_be_cut: bool = False
    """A column may have cut the name short, with or without a closing * or +."""
    has_ranges: bool = False
    """Hosts may be written as node[01-04,07]; give no `each`."""
    is_backwards: bool = False
    """The pattern is for the reversed text, so that it can begin with literal text that follows the name."""
    is_wordwise: bool = False
    """No match has a space, quote, comma, semicolon or =, so each distinct word is searched only once."""
    is_keyed: bool = False
    """The same for a match such as key=value, which has no space, semicolon or @, and may follow a space."""


@dataclass(frozen=True, eq=False)
class Removed:
    """The pattern's only group is removed, unless it is empty."""

    pattern: str
    needles: tuple[str, ...] = ()
    by: str | Callable[[bytes], bytes] = GONE
    """What takes its place, or a function of the value that says so."""
    keep: str | None = None
    """Values that match this in full stay, such as a scheduler's fixed phrases."""
    is_prose: bool = False
    """A comment: the same words are removed wherever else they occur. (What looks like a token always is.)"""
    is_partial: bool = False
    """`by` keeps a part of the value, so nothing that is in it is removed elsewhere."""
    is_rewritten: bool = False
    """`by` keeps most of the value, so what looks like a token in it is not taken for a secret."""


@dataclass(frozen=True, eq=False)
class Columns:
    """A table, known by a line of titles that matches `header`. It ends at an empty line.

    Cells lie between separators, or else between spaces. If a row has more or fewer words than there are
    titles, they lie under the runs of dashes, or failing that a job's name or the last cell takes the rest.
    Cells may be cut short, and may list users, groups and hosts.
    """

    header: str
    kinds: Mapping[str, Kind | None]
    """By title. None removes the cell. Titles that the table lacks are ignored."""
    needles: tuple[str, ...] = ()
    separator: str | None = None
    keep: str | None = None
    skip: str | None = None
    """Lines that begin with this are notes between the rows."""


@dataclass(frozen=True, eq=False)
class Records:
    """Tells which of several names a table has cut short, by the job's number that begins the row.

    A match has either the number with which a job's record begins, or in its second group one of its names.
    """

    pattern: str
    needles: tuple[str, ...] = ()


Rule = Names | Removed | Columns | Records


@dataclass(frozen=True, eq=False)
class Format:
    """Applies to a file if `path` is found in its path or `content` in its first 64 kB; with neither, to all.

    A compressed file's path is matched without its suffix. Removals are applied in order.
    """

    rules: tuple[Rule, ...]
    path: str | None = None
    content: str | None = None


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Files that are dropped whole, known as a `Format` is."""

    reason: str
    path: str | None = None
    content: str | None = None


@dataclass(frozen=True, eq=False)
class Rules:
    """Each module in `rules/` that has one of these as `RULES` is in force."""

    formats: tuple[Format, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    in_paths: tuple[Names, ...] = ()
    """Matched against each file's path in the snapshot."""
    kept: Mapping[Kind, str] = field(default_factory=dict)
    """What matches in full is the system's own, and no name: `workq`, `slot1`, `(null)`."""
    words: str = ""
    """The system's own words, with spaces between. A name that equals one is replaced only by rules."""


def _any_of(keys: str) -> str:
    return "(?:" + "|".join(map(re.escape, keys.split())) + ")"


_STRING = r'"((?:[^"\\\n]|\\.)*)"'


def in_json(keys: str, kind: Kind | None, each: str | None = None) -> tuple[Rule, ...]:
    """Rules for these keys' strings, numbers and lists of strings. A kind of None removes them."""
    needles = tuple(f'"{key}"' for key in keys.split())
    key = rf'"{_any_of(keys)}"\s*:\s*'
    strings = r'\[((?:\s*"(?:[^"\\\n]|\\.)*"\s*,?)+)\]'
    number = r"(-?\d[\d.eE+-]*)(?=\s*[,}])"
    if kind is None:
        quoted = f'"{GONE}"'
        return (
            Removed(key + _STRING, needles),
            Removed(key + strings, needles, by=quoted),
            Removed(key + number, needles, by=quoted),
        )
    return (
        Names(kind, key + _STRING, needles, each=each, is_escaped=True),
        Names(kind, key + strings, needles, each=each or _STRING, is_escaped=True),
        Names(kind, key + number, needles, is_bare=True),
    )
