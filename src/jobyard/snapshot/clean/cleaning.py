"""Runs the three passes over a snapshot's folder, and brings its manifest and summary up to date."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from jobyard.errors import LeakError, UnavailableError

from ..manifest import MANIFEST, SUMMARY, Entry, Manifest, Problem
from . import rulebook, workers
from .aliases import AliasMap
from .checking import Checker, Leak, Wanted
from .knowledge import Knowledge, settle
from .learning import Findings, Learner, Student, learn_from_paths
from .reading import BINARY, PART, Part, parts_of
from .replacing import Replacer
from .table import Kind, Rule

Progress = Callable[[str, int, int], object]
T = TypeVar("T")

_MOST_LISTED = 20
_LONGEST_FILE_NAME = 255


def _refusal(leaks: Sequence[Leak]) -> LeakError:
    lines = [f"  {leak.path!r} has {leak.name!r} in {leak.context!r}" for leak in leaks[:_MOST_LISTED]]
    advice = "  take a plain snapshot, unpack it, remove these, and clean the directory with --from"
    return LeakError("\n".join(["names are left after cleaning, so no archive was written", *lines, advice]))


def obfuscate(
    source: Path, target: Path, aliases: AliasMap, progress: Progress = lambda stage, done, total: None
) -> Manifest:
    """Moves `source`'s files, cleaned, into the new folder `target`, and adds their names to `aliases`.

    Raises LeakError if a name is left; `target` must then not be shared.
    """
    try:
        return _Cleaning(source, target, progress).run(aliases)
    except OSError as error:
        advice = "if the disk is full, set TMPDIR to a larger one"
        raise UnavailableError(f"cannot clean the snapshot: {error.strerror or error}\n  {advice}") from None


class _Cleaning:
    def __init__(self, source: Path, target: Path, progress: Progress) -> None:
        self.source, self.target, self.progress = source, target, progress
        self.manifest = Manifest.read(source) or Manifest("", "", [])
        self.parts: list[Part] = []
        self.left_out: dict[str, str] = {}
        self.has_base64: set[Part] = set()
        self.renamed: dict[str, str] = {}
        self.written: dict[str, tuple[int, str]] = {}
        self.workers = 0

    def run(self, aliases: AliasMap) -> Manifest:
        self._survey()
        knowledge = settle(self._learn(), aliases)
        self.target.mkdir(mode=0o700)
        replacer = Replacer(knowledge)
        self._rename(replacer)
        manifest = self._cleaned_manifest(replacer)
        del replacer  # each worker makes its own
        self._write((Replacer, (knowledge,)))
        self._finish(manifest)
        if leaks := check(self.target, knowledge, self.progress):
            raise _refusal(leaks)
        return manifest

    def _survey(self) -> None:
        for name, file in _files(self.source):
            if name != MANIFEST:
                found = parts_of(file, name)
                if isinstance(found, str):
                    self.left_out[name] = found
                else:
                    self.parts += found
        self.workers = workers.count_for(sum(part.size for part in self.parts))

    def _paths(self) -> list[str]:
        listed = (entry.path for entry in self.manifest.entries)
        return list(dict.fromkeys([*(part.name for part in self.parts), *self.left_out, *listed]))

    def _learn(self) -> Findings:
        findings = Findings()
        lessons = workers.spread(self.workers, (Student, ()), Student.learn, [(part,) for part in self.parts])
        parts = []
        with closing(lessons):
            for part, lesson in _watched(
                "learning", self.parts, [p.size for p in self.parts], lessons, self.progress
            ):
                findings.update(lesson.findings)
                if lesson.is_binary:
                    self.left_out[part.name] = BINARY
                    continue
                parts.append(replace(part, rules=lesson.needed))
                if lesson.has_base64:
                    self.has_base64.add(parts[-1])
        self.parts = parts
        learn_from_paths(map(os.fsencode, self._paths()), findings)
        notes = [problem.text for problem in self.manifest.problems]
        notes += [
            text for e in self.manifest.entries for text in (e.reason, e.command, e.source, e.stderr) if text
        ]
        learner = Learner(_rules_for_notes(), findings)
        learner.read(_encoded("\n\n".join(dict.fromkeys(notes))))
        learner.finish()
        return findings

    def _rename(self, replacer: Replacer) -> None:
        taken: set[str] = {MANIFEST, SUMMARY}
        for path in self._paths():
            components = replacer.path(_encoded(path)).split(b"/")
            new = os.fsdecode(b"/".join(component[: _LONGEST_FILE_NAME - 10] for component in components))
            choices = (new if number == 1 else f"{new}~{number}" for number in count(1))
            self.renamed[path] = path if path == SUMMARY else next(c for c in choices if c not in taken)
            taken.add(self.renamed[path])

    def _cleaned_manifest(self, replacer: Replacer) -> Manifest:
        rules, done = _rules_for_notes(), {"": ""}

        def cleaned(text: str) -> str:
            if text not in done:
                done[text] = replacer.text(_encoded(text), rules).decode(errors="replace")
            return done[text]

        listed = {entry.path for entry in self.manifest.entries} | {SUMMARY}
        unlisted = [Entry(path, "") for path in self.renamed if path not in listed]
        entries = []
        for entry in self.manifest.entries + unlisted:
            if entry.path in self.left_out:
                entry = replace(entry, status="withheld", reason=self.left_out[entry.path])
            texts = {key: getattr(entry, key) for key in ("reason", "command", "source", "stderr")}
            changes: dict[str, Any] = {key: text and cleaned(text) for key, text in texts.items()}
            entries.append(replace(entry, path=self.renamed[entry.path], **changes))
        problems = [Problem(problem.system, cleaned(problem.text)) for problem in self.manifest.problems]
        return replace(self.manifest, obfuscated=True, entries=entries, problems=problems)

    def _write(self, setup: workers.Setup) -> None:
        scratch = [self.target / f".part{number}" for number in range(len(self.parts))]
        calls = [
            (part, part in self.has_base64, file) for part, file in zip(self.parts, scratch, strict=True)
        ]
        results = workers.spread(self.workers, setup, Replacer.write, calls)
        sizes, digest = [part.size for part in self.parts], hashlib.sha256()
        with closing(results):
            for (part, _, file), _ in _watched("cleaning", calls, sizes, results, self.progress):
                new = self.target / self.renamed[part.name]
                digest = digest if part.start else hashlib.sha256()
                _join(file, new, digest.update, is_first=not part.start)
                found = part.file.stat()
                if part.end == found.st_size:
                    os.utime(new, (found.st_mtime, found.st_mtime))
                    self.written[self.renamed[part.name]] = new.stat().st_size, digest.hexdigest()
                    part.file.unlink()

    def _finish(self, manifest: Manifest) -> None:
        for number, entry in enumerate(manifest.entries):
            size, digest = self.written.get(entry.path, (None, None))
            manifest.entries[number] = replace(entry, size=size, sha256=digest)
        manifest.write(self.target)
        lines = ["", "Names are replaced by aliases, and private values by REMOVED."]
        if self.left_out:
            lines += ["Left out, since they cannot be cleaned:"]
            lines += [f"  {_printable(self.renamed[path])}: {why}" for path, why in self.left_out.items()]
        with open(self.target / SUMMARY, "ab") as summary:
            summary.write(_encoded("\n".join(lines) + "\n"))


def check(folder: Path, knowledge: Knowledge, progress: Progress) -> list[Leak]:
    distinct = {name for name in knowledge.kinds if knowledge.is_distinct(name)}
    whole = {name for name in distinct if knowledge.is_whole_word(name)}
    ordinary = [name for name in knowledge.kinds if name not in distinct]
    wanted = Wanted(
        anywhere=list(distinct - whole),
        as_words=[*whole, *knowledge.secrets, *set(knowledge.domains())],
        ordinary={kind: [name for name in ordinary if kind in knowledge.kinds[name]] for kind in Kind},
        words=rulebook.vocabulary(),
    )
    files = [(name, file, file.stat().st_size) for name, file in _files(folder)]
    calls = [
        (name, file, at, min(size, at + PART))
        for name, file, size in files
        for at in range(0, size or 1, PART)
    ]
    sizes = [end - start for _, _, start, end in calls]
    results = workers.spread(workers.count_for(sum(sizes)), (Checker, (wanted,)), Checker.in_file, calls)
    with closing(results):
        return [leak for _, leaks in _watched("checking", calls, sizes, results, progress) for leak in leaks]


def _watched(
    stage: str, calls: Sequence[Any], sizes: Sequence[int], results: Iterator[T], progress: Progress
) -> Iterator[tuple[Any, T]]:
    done, total = 0, sum(sizes)
    progress(stage, 0, total)
    for call, size, result in zip(calls, sizes, results, strict=True):
        yield call, result
        done += size
        progress(stage, done, total)


def _join(part: Path, whole: Path, digest: Callable[[bytes], object], is_first: bool) -> None:
    with open(part, "rb") as content:
        if is_first:
            whole.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            part.rename(whole)
        else:
            part.unlink()
        with open(whole, "ab") as file:
            while chunk := content.read(1 << 20):
                digest(chunk)
                if not is_first:
                    file.write(chunk)


def _files(folder: Path) -> list[tuple[str, Path]]:
    files = (Path(directory, name) for directory, _, names in os.walk(folder) for name in names)
    return sorted((str(file.relative_to(folder)), file) for file in files if not file.is_symlink())


def _rules_for_notes() -> list[Rule]:
    return rulebook.rules_for(MANIFEST.encode(), b"")


def _encoded(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def _printable(path: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in path)
