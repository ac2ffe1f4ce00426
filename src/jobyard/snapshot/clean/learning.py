"""The first pass: what names and secrets a file has, and which rules the second pass will need for it."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from . import rulebook
from .mentions import Mention, items, mentions, mentions_in_item, values
from .reading import Part, pieces
from .removing import join_wrapped, strip
from .rulebook import Sieve, by_type, compiled, is_ordinary
from .table import Columns, Kind, Names, Records, Removed, Rule, Trust
from .tables import rule_for_cells

_BETWEEN_WORDS = bytes.maketrans(b" ,=\"'", b"\n" * 5)
_DOTTED = re.compile(rb"(?<![\w.-])(?:\d+(?:\[\d*\])?\.)?([A-Za-z0-9][\w-]*(?:\.[A-Za-z0-9][\w-]*)+)")
_MAY_BE_DOTTED = re.compile(rb"[A-Za-z][\w-]*\.[A-Za-z]")
_TOKEN = re.compile(rb"(?<![\w/+.-])(?=[\w/+.-]*\d)\w[\w/+.-]{10,254}\w(?![\w/+-])")
_PERSON = re.compile(rb"[A-Z][a-z\x80-\xff]+(?: [A-Z][a-z\x80-\xff]+)+")
_FIGURE = r"(?:\d+[a-z]{0,2}|\d+:\d\d:[\d.]+)(?=\n)"
_JOB_NUMBER = re.compile(rb"\n\d+(?:\[\d*\])?(?=\.[A-Za-z])")
_WORDS_AT_ONCE = 10_000
_SHORTEST_PROSE = 6
_MOST_REMEMBERED = 150_000
_NOTHING: set[bytes] = set()
SHORTEST_BASE64 = 16
BASE64 = re.compile(
    rb"[A-Za-z0-9+/]{%d,}={0,2}(?:\r?\n[A-Za-z0-9+/]{4,}={0,2}(?=\r?$))*" % SHORTEST_BASE64, re.M
)


@dataclass
class Findings:
    """`cut` may be the beginnings of names, and `dotted` may be host names: that shows once all is read."""

    names: set[tuple[Kind, bytes]] = field(default_factory=set)
    cut: set[tuple[Kind, bytes, bytes]] = field(default_factory=set)
    hosts: set[bytes] = field(default_factory=set)
    dotted: set[bytes] = field(default_factory=set)
    secrets: set[bytes] = field(default_factory=set)
    prose: set[bytes] = field(default_factory=set)
    by_job: set[tuple[bytes, bytes]] = field(default_factory=set)

    def update(self, other: Findings) -> None:
        for name, found in vars(other).items():
            getattr(self, name).update(found)

    def add(self, mention: Mention) -> None:
        if mention.listed:
            rule = Names(Kind.HOST, "")
            for inner in (inner for host in mention.listed for inner in mentions(rule, host)):
                self.add(inner)
        elif mention.trust is Trust.SURE or (mention.trust is Trust.LIKELY and not is_ordinary(mention.name)):
            if mention.mark is None:
                self.names.add((mention.kind, mention.name))
            else:
                self.cut.add((mention.kind, mention.name, mention.mark))
            if mention.dotted:
                self.hosts.add(mention.dotted)


@dataclass
class Lesson:
    """`needed` are the rules that change something which a search for whole names would not."""

    findings: Findings
    needed: tuple[int, ...]
    has_base64: bool
    is_binary: bool


class Learner:
    def __init__(self, rules: Sequence[Rule], findings: Findings, is_log: bool = False) -> None:
        self.findings = findings
        self.needed: set[Rule] = set()
        self.has_base64 = False
        self._teach_nothing = {
            rule for rule in rules if isinstance(rule, Names) and rule.trust is Trust.KNOWN
        }
        self._wordwise = [rule for rule in rules if isinstance(rule, Names) and rule.is_wordwise]
        self._keyed = [rule for rule in rules if isinstance(rule, Names) and rule.is_keyed]
        keys = dict.fromkeys(rf"(?<!{re.escape(needle)})" for rule in self._keyed for needle in rule.needles)
        self._figures = compiled(rf"\n(?:{_FIGURE}|[\w.]++=(?=\d){''.join(keys)}{_FIGURE})")
        apart = {*self._wordwise, *self._keyed}
        self._sieve = Sieve([r for r in rules if r not in apart and not (is_log and isinstance(r, Columns))])
        self._seen: dict[Hashable, set[bytes]] = {}
        self._heading = b""
        self._is_log = is_log
        self._words: list[bytes] = []

    def read(self, piece: bytes) -> None:
        stripped = join_wrapped(self._heading + piece)
        bearing = self._sieve(stripped.text)
        self.needed |= self._teach_nothing.intersection(bearing)
        removals, columns, rules = by_type(rule for rule in bearing if rule not in self._teach_nothing)
        for rule in bearing:
            if isinstance(rule, Records):
                self._note_records(rule, stripped.text)
        strip(stripped, removals, columns, self._note_removed)
        self._heading = stripped.open_heading()
        for table in stripped.tables:
            self.needed.add(table.rule)
            for kind, cell in {(kind, cell) for kind, _, cell in table.cells()}:
                if kind:
                    self._take(rule_for_cells(kind), {cell})
        self._search(rules, stripped.text)
        # A log has each user with many hosts.
        text = stripped.text.replace(b"@", b"@ @") if self._is_log else stripped.text
        self._words += set(text.replace(b";", b" ").split()).difference(self._seen.get("tokens", _NOTHING))
        if len(self._words) > _WORDS_AT_ONCE:
            self._read_words()

    def finish(self) -> None:
        self._heading = b""
        self._read_words()

    def _read_words(self) -> None:
        """Most new words are times, sizes and ids. Remembered, they would crowd out the others."""
        text = _JOB_NUMBER.sub(b"\n1", self._figures.sub(b"", b"\n".join([b"", *self._words, b""])))
        self._words.clear()
        text = b"\n ".join([b"", *self._fresh("tokens", set(text.split())), b""])
        self._search(_bearing_on(text, self._keyed), text)
        text = b"\n".join(self._fresh("words", set(text.translate(_BETWEEN_WORDS).split())))
        self._search(_bearing_on(text, self._wordwise), text)
        self.findings.dotted.update(filter(_MAY_BE_DOTTED.search, set(_DOTTED.findall(text))))
        self.has_base64 = self.has_base64 or BASE64.search(text) is not None

    def _note_records(self, rule: Records, text: bytes) -> None:
        job = b""
        for number, name in compiled(rule.pattern).findall(text):
            job = number or job
            if len(name) > 7:
                self.findings.by_job.add((job, name))

    def _fresh(self, topic: Hashable, found: set[bytes]) -> set[bytes]:
        seen = self._seen.setdefault(topic, set())
        if len(seen) > _MOST_REMEMBERED:
            seen.clear()
        found = found - seen
        seen |= found
        return found

    def _search(self, rules: Sequence[Names], text: bytes) -> None:
        backwards = text[::-1] if any(rule.is_backwards for rule in rules) else b""
        for rule in rules:
            self._take(rule, values(rule, backwards if rule.is_backwards else text))

    def _take(self, rule: Names, found: set[bytes]) -> None:
        found = self._fresh(rule, found)
        if rule.each or rule.has_ranges:  # many lists have the same items
            found = self._fresh((rule,), {item for value in found for item in items(rule, value)})
        for value in found:
            for mention in mentions_in_item(rule, value):
                self.findings.add(mention)
                is_spelt_otherwise = rule.is_bare or mention.listed or (rule.is_escaped and b"\\" in value)
                if (
                    is_spelt_otherwise
                    or callable(rule.each)
                    or mention.mark is not None
                    or _is_left_by_search(mention)
                ):
                    self.needed.add(rule)

    def _note_removed(self, rule: Rule, value: bytes) -> None:
        self.needed.add(rule)
        if (isinstance(rule, Removed) and rule.is_partial) or not self._fresh("removed", {value}):
            return
        self.findings.secrets.update(_TOKEN.findall(value))
        if isinstance(rule, Removed) and rule.is_prose:
            prose = [value.strip(b"\"' \t\r\n"), *_PERSON.findall(value)]
            self.findings.prose.update(
                p for p in prose if _SHORTEST_PROSE <= len(p) < 1000 and b"\n" not in p
            )


def _bearing_on(text: bytes, rules: Sequence[Names]) -> list[Names]:
    return [rule for rule in rules if any(needle.encode() in text for needle in rule.needles or [""])]


def _is_left_by_search(mention: Mention) -> bool:
    return mention.kind not in (Kind.IP, Kind.MAC) and is_ordinary(mention.name)


class Student:
    """Reads part after part. What one log has shown is not reported again for the next of its kind."""

    def __init__(self) -> None:
        self._rules: tuple[int, ...] | None = None
        self._learner = Learner((), Findings())

    def learn(self, part: Part) -> Lesson:
        rules = rulebook.numbered(part.rules)
        if not part.is_log or part.rules != self._rules:
            self._rules = part.rules if part.is_log else None
            self._learner = Learner(rules, Findings(), part.is_log)
        learner = self._learner
        learner.findings = Findings()
        for piece in pieces(part):
            if not part.is_log and b"\0" in piece:
                return Lesson(Findings(), (), False, True)
            learner.read(piece)
        learner.finish()
        needed = [rule for rule in rules if rule in learner.needed]
        return Lesson(learner.findings, rulebook.numbers_of(needed), learner.has_base64, False)


def learn_from_paths(paths: Iterable[bytes], findings: Findings) -> None:
    for path in paths:
        for rule in rulebook.rules_for_paths():
            for value in values(rule, path[::-1] if rule.is_backwards else path):
                for mention in mentions(rule, value):
                    findings.add(mention)
