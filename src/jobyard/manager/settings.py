"""Keeps the writer's configuration and machine in step with config.toml."""

from __future__ import annotations

import asyncio
import hashlib
import logging
import os
from dataclasses import replace

from jobyard.config import Config, load_config
from jobyard.config.sharing import Sharing
from jobyard.engines.local.detect import detect_machine
from jobyard.errors import InputError, UnavailableError
from jobyard.model.job import State
from jobyard.model.machine import Machine
from jobyard.store.database import encode
from jobyard.store.reader import ALL_KEYS
from jobyard.store.turn import Turn
from jobyard.yard import Yard

from .sinks import Sinks
from .writer import Writer

log = logging.getLogger(__name__)


class Settings:
    """While the file is faulty, the last good one stays in force and `error` says what is wrong."""

    def __init__(self, yard: Yard) -> None:
        self.error: InputError | None = None
        self._yard = yard
        self._stamp = self._stamp_now()
        self.config, self.machine = self._read()
        self._is_adopted = False
        self._is_closed = False
        self._following = asyncio.Lock()

    def _stamp_now(self) -> object:
        try:
            status = os.stat(self._yard.config)
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns

    def _read(self) -> tuple[Config, Machine]:
        config = load_config(self._yard.config)
        if config.sharing.is_set and not self._yard.is_shared:
            warning = f"{self._yard.config}: [shared] has no effect, since this yard is not shared"
            config = replace(config, sharing=Sharing(), warnings=(*config.warnings, warning))
        return config, detect_machine(config, self._yard.home)

    async def close(self, sinks: Sinks) -> None:
        async with self._following:
            self._is_closed = True
            await sinks.stop()

    async def follow(self, writer: Writer, sinks: Sinks) -> None:
        async with self._following:
            if self._is_closed:
                return
            try:
                if (stamp := self._stamp_now()) != self._stamp:
                    self._stamp, self.error = stamp, None
                    self.config, self.machine = await asyncio.to_thread(self._read)
                    self._is_adopted = False
                if not self._is_adopted:
                    await sinks.use(self.config.sinks)
                    await asyncio.wrap_future(writer.request(lambda turn: self._adopt(writer, turn)))
                    self._is_adopted = True
            except InputError as error:
                self.error = error
            except UnavailableError as error:
                log.warning("cannot take up the configuration yet: %s", error)

    def _adopt(self, writer: Writer, turn: Turn) -> None:
        machine = self.machine
        writer.config = self.config
        turn.use_machine(machine)
        lasting = {name: value for name, value in machine.ad.items() if name != "Disk"}
        limits = machine.limits, machine.user_limits
        facts = encode([machine.cpus, machine.megabytes, machine.gpus, limits, lasting])
        fingerprint = hashlib.sha256(facts.encode()).hexdigest()
        if turn.ledger.meta("machine") != fingerprint:
            turn.ledger.set_meta("machine", fingerprint)
            for job in turn.jobs(turn.ledger.keys_in_states([State.IDLE], *ALL_KEYS, in_queue=True)):
                turn.guarded(job, lambda job: turn.change(job, []))
