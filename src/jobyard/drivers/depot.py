"""The directory through which the yard and a cluster's nodes talk. `runner/node` is the other side.

lock                     held by the one clerk that uses it
runner-DIGEST.zip        the runner's code, so that nodes need no jobyard and an upgrade disturbs no job
news/ATTEMPT.SERIAL      one report of a node, removed once it is committed
TOKEN/orders             a shipment's tasks
TOKEN/INDEX.claim        made by the first node to start the task, or by the yard to keep it from starting;
                         the node touches it now and then
TOKEN/INDEX.wish         what the manager now wants of it
TOKEN/node.log           what nodes said outside any job
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import shutil
from typing import Any

from jobyard.runner.node import layout
from jobyard.runner.protocol import Report

from .bundle import runner_bundle

TOKEN = re.compile(r"jy[0-9a-f]{8}-[0-9]{1,18}")

_NEWS = re.compile(r"([0-9]{1,18})\.([0-9]{1,9})")
_FENCE = b"/called-off"
_LOG_TAIL = 500


class Depot:
    def __init__(self, path: str) -> None:
        self.path = path
        self._news = f"{path}/{layout.NEWS}"

    def open(self) -> None:
        """Waits for an earlier clerk, which may be in the middle of a submission."""
        os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
        os.makedirs(self._news, 0o700, exist_ok=True)
        fcntl.lockf(os.open(f"{self.path}/lock", os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)

    def folder(self, token: str) -> str:
        return f"{self.path}/{token}"

    def tokens(self) -> list[str]:
        return [name for name in os.listdir(self.path) if TOKEN.fullmatch(name)]

    @property
    def runner(self) -> str:
        return f"{self.path}/runner-{runner_bundle().digest}.zip"

    def stock(self, token: str, orders: bytes) -> None:
        """Puts there all that the nodes will need."""
        if not os.path.exists(self.runner):
            publish(self.runner, runner_bundle().content())
        os.makedirs(self.folder(token), 0o700, exist_ok=True)
        publish(f"{self.folder(token)}/{layout.ORDERS}", orders)

    def leave_wish(self, token: str, index: int, wish: dict[str, Any]) -> None:
        publish(layout.wish_path(self.folder(token), index), layout.encode(wish))

    def fence(self, token: str, index: int) -> bool:
        path = layout.claim_path(self.folder(token), index)
        try:
            os.symlink(_FENCE, path)  # atomic on NFS too, and has its content from the first instant
        except FileNotFoundError:  # with no folder there are no orders
            return True
        except FileExistsError:
            return os.readlink(os.fsencode(path)) == _FENCE
        return True

    def last_beat(self, token: str, index: int) -> int:
        """By the node's clock, so it can only be compared with an earlier one. 0 if there is no claim."""
        try:
            return os.lstat(layout.claim_path(self.folder(token), index)).st_mtime_ns
        except FileNotFoundError:
            return 0

    def collect(self, known: set[str]) -> dict[str, Report | None]:
        """The reports with other names than these, oldest first. None stands for one that is damaged."""
        names = (_NEWS.fullmatch(name) for name in os.listdir(self._news) if name not in known)
        ordered = sorted(filter(None, names), key=lambda name: (int(name[1]), int(name[2])))
        return {name[0]: self._read(name[0]) for name in ordered}

    def _read(self, name: str) -> Report | None:
        with contextlib.suppress(ValueError, TypeError):
            if isinstance(report := json.loads(json.dumps(layout.read(f"{self._news}/{name}"))), dict):
                return report
        return None

    def drop_news(self, names: list[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self._news}/{name}")

    def last_words(self, token: str) -> str:
        with contextlib.suppress(OSError), open(f"{self.folder(token)}/{layout.LOG}", "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _LOG_TAIL))
            return "".join(file.read().decode(errors="replace").strip().splitlines()[-1:])
        return ""

    def discard(self, token: str) -> None:
        """The orders go first: a task that starts late, and finds its claim gone, must not find them."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{self.folder(token)}/{layout.ORDERS}")
        shutil.rmtree(self.folder(token), ignore_errors=True)

    def drop_old_runners(self) -> None:
        """Only while no task is under way."""
        for name in os.listdir(self.path):
            if name.startswith("runner-") and f"{self.path}/{name}" != self.runner:
                os.unlink(f"{self.path}/{name}")


def publish(path: str, content: bytes, mode: int = 0o600) -> None:
    with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    os.rename(f"{path}.new", path)
