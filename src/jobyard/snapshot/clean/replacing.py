"""The second pass: writes a file's text without its names and secrets."""

from __future__ import annotations

import binascii
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from . import hostlists, rulebook
from .knowledge import Knowledge, may_be_stump
from .learning import BASE64
from .mentions import Mention, mentions
from .reading import PIECE, Part, is_binary, pieces, writer
from .removing import WRAP, join_wrapped, strip
from .rulebook import Sieve, by_type, compiled, is_ordinary
from .searching import in_order, merged
from .table import GONE, Kind, Names, Rule, Trust
from .tables import Edit, Table, aligned, rule_for_cells, spliced

_BROKEN_WORD = re.compile(rb"(?<!\S)(\S+)\n\t(\S+)")
_ROW_OF_JOB = re.compile(rb"\d+")
_MOST_REMEMBERED = 30_000
_LONGEST_REMEMBERED = 4096
_NONE: list[Edit] = []
_WHOLE_HOST = Names(Kind.HOST, "")


class Replacer:
    def __init__(self, knowledge: Knowledge) -> None:
        self._known = knowledge
        self._search = knowledge.search()
        ordinary = (own for name, own in knowledge.kinds.items() if not knowledge.is_distinct(name))
        self._ordinary_kinds = set().union(*ordinary)
        self._by_job: dict[bytes, list[bytes]] = {}
        for job, name in knowledge.by_job:
            self._by_job.setdefault(job, []).append(name)
        self._remembered: dict[Names, dict[bytes, list[Edit]]] = {}

    def write(self, part: Part, has_base64: bool, target: Path) -> None:
        sieve = Sieve([rule for rule in rulebook.numbered(part.rules) if self._can_matter(rule)])
        heading, common = b"", None
        with open(target, "xb") as file, writer(file, part.compression) as output:
            for piece in pieces(part):
                if common is None:
                    common = self._search.commonest(piece) if part.is_log and part.size > PIECE else {}
                text, following = self._cleaned(heading + piece, sieve, has_base64, part.is_log, common)
                output.write(text.split(b"\n", heading.count(b"\n"))[-1])
                heading = following

    def text(self, text: bytes, rules: Sequence[Rule]) -> bytes:
        return self._cleaned(text, Sieve(list(filter(self._can_matter, rules))), True, False, {})[0]

    def path(self, path: bytes) -> bytes:
        edits = self._search.edits(path) + list(self._in_fields(rulebook.rules_for_paths(), path))
        return spliced(path, in_order(edits))

    def _can_matter(self, rule: Rule) -> bool:
        if not isinstance(rule, Names) or rule.trust is not Trust.KNOWN or rule.may_be_cut or rule.has_ranges:
            return True
        return rule.kind in self._ordinary_kinds or rule.kind in (Kind.OTHER, Kind.PATH)

    def _mended(self, word: re.Match[bytes]) -> bytes:
        joined = word[1] + word[2]
        is_broken = any(start < len(word[1]) < end for start, end, _ in self._search.edits(joined))
        return joined + WRAP if is_broken else word[0]

    def _cleaned(
        self, text: bytes, sieve: Sieve, has_base64: bool, is_log: bool, common: Mapping[bytes, bytes]
    ) -> tuple[bytes, bytes]:
        """Also gives the heading of a table that goes on."""
        stripped = join_wrapped(text)
        if b"\t" in text and WRAP in stripped.text:
            stripped.text = _BROKEN_WORD.sub(self._mended, stripped.text)
        removals, columns, fields = by_type(sieve(stripped.text))
        strip(stripped, removals, columns)
        text = stripped.text
        for old, new in () if stripped.tables else common.items():
            text = text.replace(old, new)
        edits = self._search.edits(text)
        more = list(self._in_fields(fields, text))
        for table in stripped.tables:
            more += self._in_cells(table, text)
        if has_base64:
            more += [(*run.span(), GONE.encode()) for run in BASE64.finditer(text) if self._hides(run[0])]
        if more:
            edits = merged(edits, more)
        text = spliced(text, edits) if is_log else aligned(text, edits, stripped.tables)
        return stripped.rewrap(text), stripped.open_heading()

    def _in_cells(self, table: Table, text: bytes) -> Iterator[Edit]:
        for kind, at, cell in table.cells():
            edits = self._edits_in(rule_for_cells(kind), cell) if kind else []
            if (
                kind
                and cell.endswith(b"*")
                and (job := _ROW_OF_JOB.match(text, text.rfind(b"\n", 0, at) + 1))
            ):
                own = [name for name in self._by_job.get(job[0], ()) if name.startswith(cell[:-1])]
                if len(own) == 1 and own[0] in self._known.aliases:
                    edits = [(0, len(cell), self._known.aliases[own[0]])]
            yield from ((at + start, at + end, new) for start, end, new in edits)

    def _hides(self, run: bytes) -> bool:
        """Whether base64 has a name, or any text or compressed data, in which unknown ones may be."""
        letters = run.translate(None, b"=\r\n")
        for skipped in range(4):
            data = _decoded(letters[skipped:])
            is_text = len(data) >= 18 and data.isascii() and not is_binary(data) and b" " in data
            if is_text or _is_compressed(data) or any(b - a > 4 for a, b, _ in self._search.edits(data)):
                return True
        return False

    def _in_fields(self, rules: Sequence[Names], text: bytes) -> Iterator[Edit]:
        backwards = text[::-1] if any(rule.is_backwards for rule in rules) else b""
        for rule in rules:
            remembered = self._remembered.setdefault(rule, {}).get
            for match in compiled(rule.pattern).finditer(backwards if rule.is_backwards else text):
                if (edits := remembered(match[1])) is None:
                    edits = self._edits_in(rule, match[1] or b"")
                if edits:
                    at = len(text) - match.end(1) if rule.is_backwards else match.start(1)
                    for start, end, new in edits:
                        yield at + start, at + end, new

    def _edits_in(self, rule: Names, value: bytes) -> list[Edit]:
        """Those that a search for whole names does not make."""
        remembered = self._remembered.setdefault(rule, {})
        if value not in remembered:
            if len(remembered) > _MOST_REMEMBERED or len(value) > _LONGEST_REMEMBERED:
                remembered.clear()
            text = value[::-1] if rule.is_backwards else value
            edits = self._find_edits_in(rule, text)
            found = set(self._search.edits(text)) if edits and not callable(rule.each) else ()
            remembered[value] = [edit for edit in edits if edit not in found] or _NONE
        return remembered[value]

    def _find_edits_in(self, rule: Names, value: bytes) -> list[Edit]:
        edits = [edit for mention in mentions(rule, value) if (edit := self._edit(mention))]
        if rule.is_bare and edits:
            return [(0, len(value), b'"' + spliced(value, edits) + b'"')]
        return edits

    def _edit(self, mention: Mention) -> Edit | None:
        start, end, kind, name = mention[:4]
        known, mark = self._known, mention.mark or b""
        if mention.listed:
            hosts = [spliced(host, self._find_edits_in(_WHOLE_HOST, host)) for host in mention.listed]
            return None if tuple(hosts) == mention.listed else (start, end, hostlists.folded(hosts))
        is_known = name in known.kinds and self._is_meant(mention)
        # Slurm marks its default partition with a star.
        is_whole = is_known and (not mark or kind is Kind.QUEUE or len(name) < 7)
        if mention.mark is not None and not is_whole and may_be_stump(name, mark):
            is_plain_word = mention.trust is not Trust.SURE and is_ordinary(name)
            if not is_plain_word and (longer := known.continuations(kind, name)):
                return start, end + len(mark), known.alias_of_stump(longer)
        if not is_known:
            return None
        return (
            start,
            end + (0 if is_whole or mention.trust is not Trust.SURE else len(mark)),
            known.aliases[name],
        )

    def _is_meant(self, mention: Mention) -> bool:
        """Whether a known name stands here, and not an ordinary word that is spelt the same."""
        kinds = self._known.kinds[mention.name]
        if mention.trust is Trust.SURE or self._known.is_distinct(mention.name):
            return True
        if mention.kind is Kind.PATH:
            return not mention.name.isdigit() and mention.start > 1 and kinds != {Kind.PATH}
        if mention.kind is Kind.OTHER:  # any value may stand here
            return not rulebook.is_quantity(mention.name)
        return mention.kind in kinds


def _decoded(letters: bytes) -> bytes:
    return binascii.a2b_base64((letters[:-1] if len(letters) % 4 == 1 else letters) + b"==")


def _is_compressed(data: bytes) -> bool:
    if data.startswith((b"BZh9", b"\xfd7zXZ", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\x1f\x8b\x08")):
        return True
    try:
        return data[:1] == b"x" and bool(zlib.decompressobj().decompress(data, 64))
    except zlib.error:
        return False
