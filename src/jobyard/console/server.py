"""Listens on loopback until it is told to stop."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import logging
import os
import signal
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator

import uvicorn

from jobyard.errors import InputError
from jobyard.serving import STOP_SIGNALS, Server, calling_on

from .app import make_app
from .guard import Keys
from .upstream import Upstream

_USUAL_PORT = 9627
_LONGEST_REQUEST_HEAD = 256 << 10


class _Server(Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        heeded = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # nohup
        with calling_on(heeded, self._stopping.set):
            yield

    def drop_lingerers(self) -> None:
        logging.getLogger("uvicorn.error").disabled = True
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        for task in self.server_state.tasks:
            task.cancel()


def listen(port: int | None) -> socket.socket:
    """With no port it takes the usual one, so that bookmarks last, or else any that is free."""
    try:
        listener = socket.create_server(("127.0.0.1", _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return listen(0)
        raise InputError(
            f"cannot listen on port {port or _USUAL_PORT}: {os.strerror(error.errno or 0)}\n"
            "  choose another with --port, or any that is free with --port 0"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def has_browser() -> bool:
    """With no display, `webbrowser` would take over the terminal with a text browser."""
    return any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def _open_browser(address: str, cleanup: contextlib.ExitStack) -> None:
    # Every user can read a command line, so the browser is given a private file that leads on.
    page = cleanup.enter_context(
        tempfile.NamedTemporaryFile("w", prefix="jobyard-console-", suffix=".html")  # noqa: SIM115
    )
    page.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}"><title>jobyard</title>')
    page.flush()
    threading.Thread(target=webbrowser.open, args=(f"file://{page.name}",), daemon=True).start()


def serve(
    upstream: Upstream,
    listener: socket.socket,
    opens_browser: bool,
    announce: Callable[[str], None],
    warn: Callable[[str], None],
) -> None:
    port = listener.getsockname()[1]
    keys, closing = Keys(port), asyncio.Event()
    address = f"http://127.0.0.1:{port}/?token={keys.token}"
    config = uvicorn.Config(
        make_app(upstream, keys, closing),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        h11_max_incomplete_event_size=_LONGEST_REQUEST_HEAD,
    )
    with contextlib.ExitStack() as cleanup:

        def on_ready() -> None:
            announce(address)
            try:
                if opens_browser:
                    _open_browser(address, cleanup)
            except OSError as error:
                warn(f"cannot open a browser: {error.strerror}\n  open the address yourself")

        asyncio.run(_Server(config, closing, on_ready).serve([listener]))
