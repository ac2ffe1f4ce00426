"""Works through the rows of the collector tables, and makes an entry for each."""

from __future__ import annotations

import errno
import itertools
import os
import shlex
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jobyard.errors import JobyardError

from ..manifest import Entry, Problem, Status
from ..secrets import Redact, Secrets
from . import files
from .programs import MOST_OUTPUT, Programs
from .table import Answer, Command, File, Later, Made, Row, Skipped, Tree
from .tasks import USUAL_SECONDS, GivenUpError, Task, Tasks

_PATIENCE = 15.0
_MOST_ANSWER = 16 << 20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Owner:
    """Whose rows these are."""

    system: str
    redact: Redact | None = None


class Runner:
    """Each row is written beside the snapshot, and moved into it only if it has not been given up."""

    def __init__(self, folder: Path, staging: Path, seconds: float, secrets: Secrets) -> None:
        self.tasks = Tasks(seconds)
        self.entries: list[Entry] = []
        self.problems: list[Problem] = []
        self.redactions: dict[str, Redact] = {}
        self._folder, self._staging, self._secrets = folder, staging, secrets
        self._room = files.Room(folder)
        self._programs = Programs()
        self._claimed: set[str] = set()
        self._numbers = itertools.count()
        self._current = threading.local()

    def close(self) -> None:
        try:
            self.tasks.cancel()
        finally:
            self._programs.close()

    def report(self, system: str, text: str) -> None:
        self.problems.append(Problem(system, text))

    def call(
        self, work: Callable[[], object], on_failure: Callable[[str], object], seconds: float = _PATIENCE
    ) -> None:
        """Runs `work` in its own thread. `on_failure` is told why, if it hangs or raises."""

        def guarded(task: Task) -> None:
            self._current.task = task
            try:
                work()
            except Exception as error:
                with self.tasks.lock:
                    if not task.is_over:
                        on_failure(_explain(error))

        self.tasks.add(Task(guarded, on_failure, object(), seconds))

    def ask(self, argv: Sequence[str], seconds: float, env: Mapping[str, str] | None) -> Answer:
        task: Task = self._current.task
        until = min(time.monotonic() + seconds * self.tasks.leniency, self.tasks.deadline)
        task.beat(busy_for=max(0.0, until - time.monotonic()))
        said: list[bytes] = []
        try:
            outcome = self._programs.run(
                argv,
                env or {},
                said.append,
                lambda: time.monotonic() < until and not task.is_over,
                _MOST_ANSWER,
            )
        except (FileNotFoundError, PermissionError) as error:
            return Answer(None, "", str(error))
        finally:
            task.beat()
        stderr = "it did not answer in time" if outcome.exit_code is None else os.fsdecode(outcome.stderr)
        return Answer(outcome.exit_code, os.fsdecode(b"".join(said)), stderr)

    def add(self, owner: Owner, rows: Iterable[Row], lane: Hashable = None) -> None:
        for row in rows:
            with self.tasks.lock:
                task: Task | None = getattr(self._current, "task", None)
                if task:
                    task.beat()
                self._add(owner, row, lane)

    def _add(self, owner: Owner, row: Row, lane: Hashable) -> None:
        entry = Entry(row.path, owner.system)
        if isinstance(row, Skipped):
            self.entries.append(replace(entry, status=row.status, reason=row.reason))
            return
        if not isinstance(row, Later | Tree):
            if row.path in self._claimed:
                return
            self._claimed.add(row.path)
        patience = _PATIENCE
        if isinstance(row, Command):
            entry = replace(entry, command=shlex.join(row.argv))
            lane, patience = row.argv[0], row.seconds
        elif isinstance(row, File | Tree):
            entry = replace(entry, source=str(row.source))
            lane = lane or row.source.parent
        else:
            lane, patience = object(), USUAL_SECONDS if isinstance(row, Made) else _PATIENCE

        def give_up(reason: str) -> None:
            self.entries.append(replace(entry, status="timed-out", reason=reason))

        def work(task: Task) -> None:
            self._collect(owner, row, entry, task)

        self.tasks.add(Task(work, give_up, lane, patience, isinstance(row, Command)))

    def _collect(
        self, owner: Owner, row: Command | File | Tree | Made | Later, entry: Entry, task: Task
    ) -> None:
        self._current.task = task
        began = time.monotonic()
        staged = self._staging / str(next(self._numbers))
        try:
            if isinstance(row, Later):
                return self.add(owner, row.rows())
            if isinstance(row, Tree):
                return self.add(owner, files.walk(row, task.beat), lane=row.source)
            if isinstance(row, Command):
                entry = self._run(row, staged, entry, task)
            elif isinstance(row, File):
                status, reason = files.copy(row, staged, self._room, self._secrets, task.beat)
                entry = replace(entry, status=status, reason=reason)
            else:
                row.write(staged)
        except GivenUpError:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                raise
            status, reason = _blame(row, error)
            entry, staged = replace(entry, status=status, reason=reason), self._staging / "nothing"
        entry = replace(entry, seconds=round(time.monotonic() - began, 3))
        with self.tasks.lock:
            task.beat()
            self._keep(owner, entry, staged)
        return None

    def _run(self, row: Command, staged: Path, entry: Entry, task: Task) -> Entry:
        whole_lines = 0

        def take(data: bytes) -> None:
            nonlocal whole_lines
            task.beat()
            if (end := data.rfind(b"\n")) >= 0:
                whole_lines = output.tell() + end + 1
            output.write(data)

        def has_time() -> bool:
            return not task.is_over and time.monotonic() < task.expires_at()

        with open(staged, "wb") as output:
            outcome = self._programs.run(row.argv, row.env, take, has_time)
            if outcome.exit_code is None:
                output.truncate(whole_lines)
        entry = replace(entry, exit_code=outcome.exit_code, stderr=os.fsdecode(outcome.stderr))
        if outcome.has_overflowed:
            entry = replace(entry, status="truncated", reason=f"it printed over {MOST_OUTPUT >> 30} GB")
        elif outcome.exit_code is None:
            task.has_hung = True
            entry = replace(entry, status="timed-out", reason="it did not finish in time")
        elif outcome.exit_code < 0:
            entry = replace(entry, status="failed", reason=f"signal {-outcome.exit_code} ended it")
        elif outcome.exit_code not in row.good_codes:
            entry = replace(entry, status="failed", reason=f"it exited with {outcome.exit_code}")
        if entry.status != "ok" and not staged.stat().st_size:
            staged.unlink()  # an empty listing would read as "no jobs"
        return entry

    def _keep(self, owner: Owner, entry: Entry, staged: Path) -> None:
        if not staged.is_dir():
            found = {entry.path: staged}
        else:
            inside = (file for file in sorted(staged.rglob("*")) if file.is_file())
            found = {f"{entry.path}/{file.relative_to(staged)}": file for file in inside}
        for path, file in found.items():
            kept = replace(entry, path=path)
            try:
                if file.exists():
                    kept = replace(kept, size=self._move_in(file, path))
            except OSError as error:
                if error.errno in _NO_ROOM:
                    raise
                kept = replace(kept, status="failed", reason=f"it cannot be stored: {error.strerror}")
            self.entries.append(kept)
            if owner.redact:
                self.redactions[path] = owner.redact

    def _move_in(self, file: Path, path: str) -> int:
        if path.startswith("/") or ".." in path.split("/"):
            raise OSError(errno.EINVAL, "its name leads outside the snapshot")
        target = self._folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        return file.rename(target).stat().st_size


def _blame(row: Row, error: Exception) -> tuple[Status, str]:
    if isinstance(row, Command) and isinstance(error, FileNotFoundError | PermissionError):
        return "absent" if row.optional else "skipped", str(error)
    if isinstance(error, OSError) and error.errno:
        return files.why_unreadable(error, isinstance(row, File | Tree) and row.optional)
    return "failed", _explain(error)


def _explain(error: Exception) -> str:
    if isinstance(error, JobyardError | OSError) or type(error) is ValueError:
        return str(error).partition("\n")[0]
    return f"jobyard met an internal error: {error!r}"
