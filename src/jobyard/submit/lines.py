"""A cursor over a file's lines that knows about comments and continuations."""

from collections.abc import Callable, Iterator

from jobyard.submit.messages import Place


class Lines:
    def __init__(self, name: str, lines: list[str]) -> None:
        self._name = name
        self._lines = lines
        self._next = 0
        self.cut_by_comment: int | None = None
        """The line of the comment that ended the statement before the current one, which asked for more."""

    @property
    def end(self) -> Place:
        last = len(self._lines) - (self._lines[-1] == "")
        return Place(self._name, max(1, last))

    def statements(self) -> Iterator[tuple[Place, str]]:
        """Each logical line. Between two of them the caller may take a `block`."""
        while self._next < len(self._lines):
            line = self._take().strip()
            if line and not line.startswith("#"):
                place = Place(self._name, self._next)
                line, comment = self._continued(line) if line.endswith("\\") else (line, None)
                if line:
                    yield place, line
                self.cut_by_comment = comment

    def block(self, is_last: Callable[[str], bool]) -> list[str] | None:
        """The next lines as written, up to and with the one that closes them. None if none does."""
        for index in range(self._next, len(self._lines)):
            if is_last(self._lines[index].strip()):
                taken, self._next = self._lines[self._next : index + 1], index + 1
                return taken
        return None

    def _take(self) -> str:
        self._next += 1
        return self._lines[self._next - 1]

    def _continued(self, line: str) -> tuple[str, int | None]:
        pieces = []
        while True:
            if not line.startswith("#"):
                pieces.append(line.removesuffix("\\"))
            if not line.endswith("\\") or self._next == len(self._lines):
                return "".join(pieces).strip(), self._next if line.startswith("#") else None
            line = self._take().strip()
