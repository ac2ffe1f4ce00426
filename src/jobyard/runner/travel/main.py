"""Does what `node/main.py` does, with the depot reached through HTCondor."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..node import layout
from ..node.main import HEARD, NOT_RUN, run
from ..spawn import CannotStartError, Launch
from . import RETURNED, receipt_path
from .chirp import Chirp
from .settling import OWN, settle
from .streams import Stream

_LASTING = (errno.ENOENT, errno.EACCES, errno.ENOSPC, errno.EFBIG)
_SEND_SECONDS = 1.0
_PATIENCE_SECONDS = 2400  # as long as HTCondor waits for it


def main() -> None:
    folder, index = sys.argv[-2], int(sys.argv[-1])
    signal.pthread_sigmask(signal.SIG_BLOCK, HEARD)
    scratch, chirp = os.path.realpath("."), Chirp()
    own = f"{scratch}/{OWN}"
    for made in (own, f"{scratch}/{RETURNED}"):
        os.makedirs(made, exist_ok=True)
    try:
        chirp.fetch(f"{folder}/{layout.ORDERS}", f"{own}/{layout.ORDERS}")
        chirp.call("symlink", os.uname().nodename, layout.claim_path(folder, index))
    except FileExistsError:  # it has been run once, or called off
        os._exit(NOT_RUN)
    except OSError as error:
        sys.exit(f"cannot reach the yard: {error.strerror or error}")
    attempt, launch = layout.read_orders(own, index)
    try:
        here, plan = settle(launch, scratch, chirp), launch["sandbox"]
        with _keeping_files(chirp, plan, here["sandbox"]["spool"]):
            ended = _run(attempt, here, _Post(folder, index, attempt, chirp, own), chirp)
    except CannotStartError as error:
        ended = {"is": "ended", "time": time.time(), "cause": "unstartable", "problem": error.problem}
    # The yard reads it once HTCondor has returned the outputs, so it does not go with the news.
    error_text = _insist(lambda: chirp.publish(receipt_path(folder, index), layout.encode(ended)))
    os._exit(1 if error_text else 0)


@contextlib.contextmanager
def _keeping_files(chirp: Chirp, plan: dict[str, Any], spool: str) -> Iterator[None]:
    if not (plan["transfer"]["keeps_on_eviction"] or plan["transfer"]["has_kept_files"]):
        yield
        return
    from .kept import KeptFiles

    kept = KeptFiles(chirp, plan["spool"], spool, plan["job"])
    try:
        kept.fetch()
    except OSError as error:
        message = f"cannot fetch the files that its last attempt kept: {error.strerror}"
        raise CannotStartError("transfer-input", error.errno or 0, message) from None
    yield
    _insist(kept.send)  # if that fails, the next attempt starts from the earlier ones


def _run(attempt: int, launch: Launch, post: layout.Post, chirp: Chirp) -> dict[str, Any]:
    streams = [Stream(*stream) for stream in launch["streams"]]
    for stream in () if launch["access_point"] else streams:  # or else its vault does
        try:
            stream.begin(chirp)
        except OSError as error:
            message = f"cannot open the output file {stream.remote}: {error.strerror}"
            raise CannotStartError("output", error.errno or 0, message) from None
    threading.Thread(target=_keep_sending, args=[streams], daemon=True).start()
    ended = run(attempt, launch, post)
    for stream in streams:
        reason = _insist(lambda: stream.send(chirp, is_durable=True))  # noqa: B023
        if reason and ended["cause"] == "exited":
            message = f"cannot write the output {stream.remote}: {reason}"
            ended.update(cause="fault", problem={"step": "transfer-output", "errno": 0, "message": message})
    return ended


def _keep_sending(streams: list[Stream]) -> None:
    chirp = Chirp()
    while True:
        time.sleep(_SEND_SECONDS)
        for stream in streams:
            with contextlib.suppress(OSError):
                stream.send(chirp)


def _insist(action: Callable[[], None]) -> str:
    """Returns why it failed in the end. The access point may be restarting."""
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            action()
            return ""
        except OSError as error:
            if error.errno in _LASTING or time.monotonic() > give_up_at:
                return str(error.strerror or error)
        time.sleep(2)


class _Post(layout.Post):
    def __init__(self, folder: str, index: int, attempt: int, chirp: Chirp, own: str) -> None:
        super().__init__(folder, index, attempt)
        self._chirp = chirp
        self._wish_copy = f"{own}/wish"

    def send(self, report: dict[str, Any]) -> bool:
        self._serial += 1
        path = f"{os.path.dirname(self._folder)}/{layout.NEWS}/{self._attempt}.{self._serial}"
        content = layout.encode({**report, "attempt": self._attempt})
        try:
            self._chirp.publish(path, content, f"{self._folder}/{self._index}.report", is_durable=False)
        except OSError:
            return False
        return True

    def beat(self) -> None:
        """Once HTCondor has lost sight of the job, nothing here reaches the yard."""

    def wish(self) -> dict[str, Any] | None:
        try:
            self._chirp.fetch(layout.wish_path(self._folder, self._index), self._wish_copy)
            wish: dict[str, Any] = layout.read(self._wish_copy)
        except (OSError, ValueError):
            return None
        return wish
