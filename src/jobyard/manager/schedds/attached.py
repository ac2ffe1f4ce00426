"""The attached schedds, as the event loop sees them."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Callable
from typing import Any, TypeVar

from jobyard.clerk.hiring import Clerk, ClerkError, Clerks
from jobyard.errors import InputError, UnavailableError, UnknownJobError
from jobyard.model.access import Caller
from jobyard.store.database import DamagedStoreError
from jobyard.store.reader import Reader
from jobyard.store.sources import Schedd, Source
from jobyard.threads import in_own_thread

from .following import Following

T = TypeVar("T")

_SURVEY_PATIENCE = 20.0
_RESTART_PATIENCE = 1.0
_LONGEST_PATH = 4096


async def within(seconds: float, condition: Callable[[], bool]) -> None:
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    while not condition() and clock() < deadline:
        await asyncio.sleep(0.01)


def _check_path(path: str) -> None:
    try:
        is_valid = path.startswith("/") and "\0" not in path and len(os.fsencode(path)) <= _LONGEST_PATH
    except UnicodeEncodeError:
        is_valid = False
    if not is_valid:
        raise InputError(f"{path[:80]!r} is not an absolute path of at most {_LONGEST_PATH:,} bytes")


class Schedds:
    def __init__(self, directory: str, clerks: Clerks, check_room: Callable[[], None]) -> None:
        self._directory = directory
        self._clerks = clerks
        self._check_room = check_room
        self._followings: dict[str, Following] = {}
        self._patient_until: dict[str, float] = {}

    async def check(self, caller: Caller, schedd: Schedd) -> None:
        for path in (schedd.spool, schedd.history):
            if path is not None:
                _check_path(path)
        if any("\0" in name + value or "=" in name for name, value in schedd.environment.items()):
            raise InputError("a variable of the environment contains a NUL byte, or has = in its name")
        clerk = Clerk(self._clerks, caller.uid, _SURVEY_PATIENCE)
        try:
            objection = await in_own_thread(lambda: clerk.call_once("survey_schedd", *schedd[:2]))
        except ClerkError as error:
            raise UnavailableError(f"cannot look at {schedd.spool}: {error}") from None
        if objection:
            raise InputError(str(objection))

    def begin(self, source: Source, schedd: Schedd) -> Following:
        if source.token not in self._followings:
            path, clerk = f"{self._directory}/{source.token}.db", Clerk(self._clerks, source.uid)
            following = self._followings[source.token] = Following(
                clerk, source, schedd, path, self._check_room
            )
            self._patient_until[source.token] = asyncio.get_running_loop().time() + _RESTART_PATIENCE
            following.start()
            following.notice()
        return self._followings[source.token]

    def remove_strays(self) -> None:
        """A manager that died while it detached a source left its copy."""
        with contextlib.suppress(OSError):
            for name in os.listdir(self._directory):
                if name.partition(".")[0] not in self._followings:
                    os.unlink(f"{self._directory}/{name}")

    async def discard(self, token: str) -> None:
        if following := self._followings.pop(token, None):
            del self._patient_until[token]
            await asyncio.to_thread(following.discard)

    def finish(self) -> None:
        for following in self._followings.values():
            following.finish()

    def open_to(self, caller: Caller) -> list[Source]:
        sources = (following.source for following in self._followings.values())
        return sorted(source for source in sources if source.is_open_to(caller))

    def named(self, name: str, caller: Caller) -> Following | None:
        return next((self._followings[s.token] for s in self.open_to(caller) if s.name == name), None)

    async def read(self, following: Following, question: Callable[[Reader], T], caller: Caller) -> T:
        name = following.source.name
        # A command that has just started the manager should not be told how things stood before.
        patience = self._patient_until[following.source.token] - asyncio.get_running_loop().time()
        await within(patience, lambda: bool(following.has_caught_up_once or following.problem))
        await within(_SURVEY_PATIENCE, lambda: bool(following.pool or following.problem))
        if (pool := following.pool) is None:
            raise UnavailableError(f"the jobs of {name} cannot be read: {following.problem or 'try again'}")
        try:
            return await asyncio.to_thread(pool.read, question, caller)
        except UnknownJobError as error:
            advice = f"`jobyard q --source {name}` and `jobyard history --source {name}` list those there are"
            if not following.has_caught_up_once:
                advice = "its files are still being read; `jobyard list sources` says when that is done"
            cause = str(error).partition("\n")[0].replace("this yard", "this source")
            raise UnknownJobError(f"{name}: {cause}\n  {advice}") from None
        except DamagedStoreError:
            following.rebuild(pool)
            raise UnavailableError(
                f"the yard's copy of the jobs of {name} is damaged\n  it is being made again; try in a moment"
            ) from None

    def described(self, source: Source, schedd: Schedd, caller: Caller) -> dict[str, Any]:
        following = self._followings.get(source.token)
        is_theirs = caller.confined_to in (None, source.uid)
        return {
            "name": source.name,
            "kind": "schedd",
            "owner": source.owner,
            "patterns": [path for path in schedd[:2] if path],
            "spool": schedd.spool,
            "history": schedd.history,
            "condor_config": schedd.environment.get("CONDOR_CONFIG"),
            "files": following.files if following else 0,
            "jobs": following.totals if following else {"queued": 0, "finished": 0},
            "updated": following and following.updated,
            "caught_up": bool(following and following.is_caught_up),
            "problem": following and (following.problem or following.problem_with_files),
            "warnings": following.notices if following and is_theirs else [],
        }
