"""Starts each user's chores when a commit gives them something to do."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable

from jobyard.clerk.hiring import Clerk, Clerks
from jobyard.model.checkpoints import are_kept, folder_name
from jobyard.model.ids import parse_id
from jobyard.model.job import UNFINISHED
from jobyard.store.backlogs import Backlog
from jobyard.store.reader import Reader
from jobyard.yard import Yard, of_user

from .chores import PerUser
from .mail import Mail
from .old_output import OldOutput
from .storeaccess import StoreAccess
from .sweep import Sweeper, may_hold_anything
from .userlogs import UserLogs

LOG_JOURNAL = "log.journal"


class Errands:
    def __init__(self, yard: Yard, yard_id: str, access: StoreAccess, clerks: Clerks) -> None:
        self._yard = yard
        self._access = access
        self._logs = PerUser(
            lambda uid: UserLogs(
                Clerk(clerks, uid), access, uid, f"{of_user(yard.keeper, uid)}/{LOG_JOURNAL}", yard_id
            )
        )
        self._mail = PerUser(lambda uid: Mail(Clerk(clerks, uid), access, uid))
        self._old_output = PerUser(
            lambda uid: OldOutput(Clerk(clerks, uid), access, uid, of_user(yard.output, uid))
        )
        self._sweepers = PerUser(
            lambda uid: Sweeper(
                Clerk(clerks, uid),
                of_user(yard.spool, uid),
                lambda: access.read_blocking(Reader.attempts).keys(),
                lambda job_id: access.read_blocking(lambda store: _is_unfinished(store, job_id)),
            )
        )

    async def start(self) -> None:
        backlogs = await self._access.read(lambda store: store.backlogs.waiting())
        spools = [uid for uid in self._yard.users() if may_hold_anything(of_user(self._yard.spool, uid))]
        spools += await self._access.read(lambda store: store.history.owners_of_output())
        self.notice(backlogs, spools)

    def notice(self, backlogs: Iterable[tuple[Backlog, int | None]], spools: Iterable[int | None]) -> None:
        for backlog, uid in backlogs:
            (self._logs if backlog == "log_backlog" else self._mail).notice(uid)
        for uid in spools:
            self._sweepers.notice(uid)
            self._old_output.notice(uid)

    async def logs_written(self, uid: int | None, seconds: float) -> None:
        """Lets a program read its log as soon as a command returns, unless that takes too long."""
        if (logs := self._logs.chores.get(uid)) is None:
            return
        last = await self._access.read(lambda store: store.backlogs.last_to_log(uid))
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        while logs.tried_up_to < last and clock() < deadline:
            await asyncio.sleep(0.002)

    async def swept(self, uid: int | None, seconds: float) -> None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        while (sweeper := self._sweepers.chores.get(uid)) and sweeper.is_busy and clock() < deadline:
            await asyncio.sleep(0.005)

    async def drain(self, seconds: float) -> None:
        await asyncio.gather(*(self.logs_written(uid, seconds) for uid in self._logs.chores))

    def finish(self) -> None:
        for chores in (self._logs, self._mail, self._sweepers, self._old_output):
            chores.finish()


def _is_unfinished(store: Reader, name: str) -> bool:
    job_id, is_folder, _ = name.partition("-")
    job = store.job(parse_id(job_id).keys[0])
    if job is None or not is_folder:
        return job is not None and job.state in UNFINISHED
    return name == folder_name(job) and are_kept(job, time.time())
