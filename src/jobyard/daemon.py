"""The manager's process: takes the yard, serves the API on its socket, and stops on a signal."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import gc
import json
import logging
import logging.handlers
import os
import resource
import socket
import sys
from collections.abc import Callable
from typing import NamedTuple

import uvicorn

from . import __version__
from .api.app import make_app
from .api.connections import PeerProtocol
from .errors import JobyardError, UnavailableError
from .manager.service import Manager
from .runner import system
from .serving import STOP_SIGNALS, Server, calling_on
from .yard import Yard, at_socket

log = logging.getLogger("jobyard")

_LOG_BYTES = 4 << 20
_LONGEST_REQUEST_HEAD = 4 << 20
_DESERTION_CHECK_SECONDS = 10.0
_CLOSING_SECONDS = 5


class Launched(NamedTuple):
    """What the launcher of a shared yard hands to its manager."""

    listener: socket.socket
    launcher: socket.socket


def serve(yard: Yard, on_ready: Callable[[], None], launched: Launched | None = None) -> None:
    if not launched:
        yard.make_private()
    yard.check_host()
    os.umask(0o077)
    with contextlib.suppress(ValueError):  # each waiting client takes one
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    logging.raiseExceptions = False  # a full disk must not turn each message into a traceback
    # The writer often waits for the interpreter's lock behind a thread that is answering a query.
    sys.setswitchinterval(0.001)
    try:
        if not launched:
            for directory in (yard.output, yard.keeper):
                os.makedirs(directory, exist_ok=True)
            open(yard.start_lock, "a").close()
        with open(yard.lock, "a") as lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise UnavailableError(f"a manager is already running for {yard.home}") from None
            asyncio.run(_serve(yard, lock.fileno(), on_ready, launched))
    except OSError as error:
        raise UnavailableError(
            f"the manager cannot use {error.filename or yard.home}: {error.strerror}"
        ) from None


async def _serve(yard: Yard, lock: int, on_ready: Callable[[], None], launched: Launched | None) -> None:
    manager = Manager(yard, launched and launched.launcher)
    yard.write_owner(
        host=os.uname().nodename,
        host_id=system.host_id(),
        yard_id=manager.yard_id,
        version=__version__,
        socket=yard.reachable_socket(os.open(yard.home, os.O_RDONLY)),
        visible_gpus=os.environ.get("CUDA_VISIBLE_DEVICES"),
        stopped=False,
        recalls_jobs=False,
        in_use=True,
    )
    if launched:
        os.chmod(yard.owner, 0o644)  # users' commands read it too
    listener = launched.listener if launched else _listen(yard)
    config = uvicorn.Config(
        make_app(manager),
        http=PeerProtocol if launched else "h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        h11_max_incomplete_event_size=_LONGEST_REQUEST_HEAD,
        timeout_graceful_shutdown=_CLOSING_SECONDS,
    )
    stopping = asyncio.Event()

    def stop() -> None:
        if launched:
            loop.remove_reader(launched.launcher)
        with contextlib.suppress(OSError):
            yard.write_owner(stopped=True)
        manager.begin_stopping()
        stopping.set()

    def leave_if_deserted() -> None:
        with contextlib.suppress(OSError):
            if os.fstat(lock).st_nlink == 0:
                os._exit(0)  # the yard was deleted, and its path may be another's by now
        loop.call_later(_DESERTION_CHECK_SECONDS, leave_if_deserted)

    loop = asyncio.get_running_loop()
    with calling_on(STOP_SIGNALS, stop):
        if launched:  # the launcher never writes, so this means that it is gone
            loop.add_reader(launched.launcher, stop)
        await manager.start()
        leave_if_deserted()
        gc.freeze()
        gc.set_threshold(10_000)  # a batch of jobs is thousands of objects, which go without a collection
        log.info("jobyard %s started as pid %d", __version__, os.getpid())
        await Server(config, stopping, on_ready).serve([listener])
        jobs_run_on = await manager.stop()
        with contextlib.suppress(OSError):
            if not launched:
                os.unlink(yard.socket)
            yard.write_owner(in_use=jobs_run_on)
        log.info("stopped")


def _listen(yard: Yard) -> socket.socket:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(yard.socket)
    listener = socket.socket(socket.AF_UNIX)
    at_socket(yard.socket, listener.bind)
    return listener


def log_to(handler: logging.Handler) -> None:
    logging.basicConfig(
        handlers=[handler], level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s"
    )


def main() -> None:
    """Tells whoever started it, in one line on stdout, that it is ready or why it is not.

    Its arguments are `detached` or `foreground`, the yard, and any descriptors of `Launched`.
    """
    mode, home, *descriptors = sys.argv[3:]
    launched = Launched(*(socket.socket(fileno=int(each)) for each in descriptors)) if descriptors else None
    for channel in launched or ():
        channel.set_inheritable(False)
    if not launched and os.fork():
        os._exit(0)
    # A job that happens to start the manager must not take it along at its end.
    system.tag_next_children(None)
    yard = Yard(home)

    def report(outcome: dict[str, str]) -> None:
        if mode == "detached":
            with contextlib.suppress(OSError):
                os.write(1, json.dumps(outcome).encode() + b"\n")
            os.dup2(2, 1)

    log_to(
        logging.handlers.RotatingFileHandler(yard.log, maxBytes=_LOG_BYTES, backupCount=1, errors="replace")
        if mode == "detached"
        else logging.StreamHandler()
    )
    try:
        serve(yard, lambda: report({}), launched)
    except JobyardError as error:
        log.error("%s", error)
        report({"error": error.kind, "message": str(error)})
        sys.exit(UnavailableError.exit_code)
