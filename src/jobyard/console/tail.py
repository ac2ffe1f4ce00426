"""The end of a job's output."""

from __future__ import annotations

import os
from binascii import a2b_base64
from typing import Any

from starlette.responses import Response

from jobyard.clerk.output import read_part
from jobyard.client.transport import escape
from jobyard.errors import InputError, JobyardError
from jobyard.host import as_native
from jobyard.threads import in_own_thread

from .upstream import Upstream

_TAIL_BYTES = 128 << 10


async def _read(
    upstream: Upstream, ad: dict[str, Any], stream: str, offset: int, count: int
) -> tuple[bytes, int] | None:
    """The user's own file is read here, as `jobyard logs` does: the manager would start a clerk each time."""
    if ad.get("OwnerUid", os.geteuid()) != os.geteuid():
        query = f"stream=std{stream.lower()}&offset={offset}&limit={count}"
        part = await upstream.get(f"/v1/jobs/{ad['ClusterId']}.{ad['ProcId']}/output?{query}")
        return None if part["size"] is None else (a2b_base64(part["data"]), part["size"])
    path = as_native(os.path.join(ad.get("Iwd", "/"), ad.get(stream) or os.devnull))
    try:
        return await in_own_thread(lambda: read_part(path, offset, count))
    except OSError as error:
        raise JobyardError(f"cannot read {path}: {error.strerror}") from None


async def tail(upstream: Upstream, id: str, stream: str) -> Response:
    """Output-Size is that of the whole, and is missing if there is no file."""
    if stream not in ("Out", "Err"):
        raise InputError("a job's output is Out or Err")
    ad = await upstream.get(f"/v1/jobs/{escape(id)}")
    whole = await _read(upstream, ad, stream, 0, 0)
    part = whole and await _read(upstream, ad, stream, max(0, whole[1] - _TAIL_BYTES), _TAIL_BYTES)
    if not whole or not part:
        return Response(media_type="application/octet-stream")
    size = max(len(part[0]), whole[1])
    return Response(part[0], headers={"Output-Size": str(size)}, media_type="application/octet-stream")
