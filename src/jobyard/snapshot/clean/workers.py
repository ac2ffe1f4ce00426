"""Spreads calls over processes. They start afresh, since the caller may have threads, and any `__main__`."""

from __future__ import annotations

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from jobyard.errors import UnavailableError

# Each takes some 60 MB with 10,000 names.
MOST_WORKERS = 3
WORTH_WORKERS = 8 << 20

T = TypeVar("T")
Setup = tuple[Callable[..., Any], tuple[Any, ...]]


def count_for(size: int) -> int:
    """0 if the work is better done in this process."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, MOST_WORKERS) if size >= WORTH_WORKERS and cpus > 1 and sys.executable else 0


def spread(
    count: int, setup: Setup, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]
) -> Generator[T, None, None]:
    """The results in order. What `setup` makes, once in each process, is the function's first argument."""
    if not count:
        first = setup[0](*setup[1])
        yield from (function(first, *arguments) for arguments in calls)
        return
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
    workers = []

    def call(arguments: tuple[Any, ...]) -> T:
        worker = idle.get()
        try:
            return _ask(worker, (function, arguments))  # type: ignore[no-any-return]
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(count)
    try:
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        for _ in range(count):
            command = [sys.executable, "-P", "-m", __name__]
            workers.append(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
            )
        for worker in workers:
            _ask(worker, setup, wait=False)
            idle.put(worker)
        yield from threads.map(call, calls)
    finally:
        for worker in workers:
            worker.kill()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            with suppress(OSError), worker:
                pass


def _ask(worker: subprocess.Popen[bytes], request: object, wait: bool = True) -> Any:
    assert worker.stdin and worker.stdout
    try:
        pickle.dump(request, worker.stdin)
        worker.stdin.flush()
        result, error = pickle.load(worker.stdout) if wait else (None, None)
    except (OSError, EOFError, pickle.UnpicklingError):
        raise UnavailableError("a process that cleans the snapshot was ended\n  is memory short?") from None
    if error:
        raise error
    return result


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # it would look at millions of short-lived tuples, and nothing here makes cycles
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    setup = pickle.load(requests)
    first = setup[0](*setup[1])
    while True:
        function, arguments = pickle.load(requests)
        reply: tuple[object, Exception | None]
        try:
            reply = function(first, *arguments), None
        except Exception as error:
            reply = None, error
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        _serve()
    os._exit(0)
