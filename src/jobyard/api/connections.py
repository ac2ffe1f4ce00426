"""Tells the routes who is at the other end of each connection, as the kernel vouches."""

from __future__ import annotations

import asyncio
from collections import Counter
from typing import ClassVar

from starlette.requests import Request
from uvicorn.protocols.http.h11_impl import H11Protocol

from jobyard.runner import system

_PEER = "uid"
_MOST_A_USER = 1000


class PeerProtocol(H11Protocol):
    """For a shared yard, in which one user must not take all the manager's descriptors either."""

    _open: ClassVar[Counter[int]] = Counter()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._uid = system.peer_uid(transport.get_extra_info("socket"))
        self.client = (_PEER, self._uid)
        self._open[self._uid] += 1
        if self._open[self._uid] > _MOST_A_USER:
            transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._open[self._uid] -= 1
        super().connection_lost(exc)


def peer_of(request: Request) -> int | None:
    client = request.client
    return client.port if client and client.host == _PEER else None
