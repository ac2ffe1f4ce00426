"""What every step of reading one DAG shares: its files, its limits, and what was found wrong."""

import contextlib
import os
from collections.abc import Iterator

from jobyard.errors import InputError
from jobyard.model.dag import Description
from jobyard.submit import slips
from jobyard.submit.messages import MistakeError, Place, Warnings, shown
from jobyard.submit.sources import Site, real_path, split_lines

MAX_DEPTH = 20
MAX_FILES = 20_000
MAX_LINES = 5_000_000
MAX_BYTES = 256 * 1024**2  # of the files, and again of the workflow that they make
MAX_NAME = 1000
MAX_ERRORS = 20

BYTES_PER_NODE = 100
BYTES_PER_SETTING = 24
BYTES_PER_MENTION = 24


class LimitError(MistakeError):
    """There is no point in reading on."""


def read_lines(directory: str, path: str) -> list[str]:
    return Site(directory, {}, str).read(path)


class Reading:
    def __init__(self, cwd: str) -> None:
        self.cwd = os.path.abspath(cwd)
        self.warnings = Warnings()
        self.descriptions: list[Description] = []
        self.errors: dict[str, Place] = {}
        self.strange_words: set[str] = set()
        """Those that stood where a keyword belongs."""
        self._open: list[tuple[str, str]] = []
        self._files = self._lines = self._characters = self._size = 0

    def identity(self, path: str, directory: str) -> tuple[str, str]:
        """The same file means something else when the names in it start from another directory."""
        return real_path(self.cwd, path), real_path(self.cwd, directory)

    def lines_of(self, path: str, text: bytes | None = None) -> list[str]:
        self._files += 1
        if self._files > MAX_FILES:
            raise LimitError(f"this DAG reads files more than {MAX_FILES:,} times", "join the files")
        lines = read_lines(self.cwd, path) if text is None else split_lines(text, path)
        self._lines += len(lines)
        self._characters += sum(map(len, lines))
        if self._lines > MAX_LINES or self._characters > MAX_BYTES:
            cause = f"this DAG's files come to more than {MAX_LINES:,} lines or {MAX_BYTES >> 20} MB"
            raise LimitError(cause, "run parts of it with SUBDAG EXTERNAL")
        return lines

    @contextlib.contextmanager
    def inside(self, path: str, directory: str) -> Iterator[None]:
        identity = self.identity(path, directory)
        if identity in self._open:
            cause = f"{shown(path)} brings itself in, in a loop"
            raise MistakeError(cause, "remove one of the INCLUDE or SPLICE lines")
        if len(self._open) > MAX_DEPTH:
            raise LimitError(f"includes and splices nest more than {MAX_DEPTH} deep", "use fewer levels")
        self._open.append(identity)
        try:
            yield
        finally:
            self._open.pop()

    def spend(self, size: int) -> None:
        """Splices and ALL_NODES multiply what a file says, so each is counted before it is applied."""
        self._size += size
        if self._size > MAX_BYTES:
            cause = f"with its splices and ALL_NODES lines applied, this DAG is over {MAX_BYTES >> 20} MB"
            raise LimitError(cause, "run parts of it with SUBDAG EXTERNAL, or move long values into files")

    def report(self, place: Place, mistake: MistakeError, line: str = "") -> None:
        """Reading goes on where it can, so that one run shows several mistakes."""
        if isinstance(mistake, LimitError):
            raise self.refusal(place.message(mistake.cause, mistake.advice)) from None
        self.errors.setdefault(place.message(*slips.explain(mistake, line)), place)
        if len(self.errors) >= MAX_ERRORS:
            raise self.refusal(f"stopped after {MAX_ERRORS} errors") from None

    def refusal(self, *last: str) -> InputError:
        in_order = sorted(self.errors, key=lambda text: (self.errors[text].file, self.errors[text].line or 0))
        if len(texts := [*in_order, *last]) == 1:
            return InputError(texts[0])
        # A terminal is given only those line ends that begin an indented line.
        return InputError("\n".join(["this DAG has several mistakes", *texts]).replace("\n", "\n  "))
