"""Who is at the other end of a connection, and whether they are an admin."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import time

from jobyard.errors import ForbiddenError
from jobyard.host import user_name
from jobyard.model.access import Caller
from jobyard.threads import in_own_thread

_REMEMBERED_SECONDS = 5.0


class Callers:
    def __init__(self, is_shared: bool) -> None:
        self._only_one = None if is_shared else Caller(user_name())
        self._known: dict[int, tuple[float, tuple[str, ...], Caller]] = {}

    async def of(self, uid: int | None, admins: tuple[str, ...]) -> Caller:
        if self._only_one:
            return self._only_one
        if uid is None:
            raise ForbiddenError("this system does not say who you are, so you cannot use a shared yard")
        known = self._known.get(uid)
        if known is None or known[0] < time.monotonic() or known[1] != admins:
            caller = await in_own_thread(lambda: _look_up(uid, admins))  # a directory server may be slow
            known = self._known[uid] = (time.monotonic() + _REMEMBERED_SECONDS, admins, caller)
        return known[2]


def _look_up(uid: int, admins: tuple[str, ...]) -> Caller:
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        raise ForbiddenError(f"uid {uid} has no account, so it cannot use a shared yard") from None
    groups = set(os.getgrouplist(user.pw_name, user.pw_gid))
    is_admin = uid == 0 or user.pw_name in admins
    for name in admins:
        with contextlib.suppress(KeyError, ValueError):
            is_admin |= name.startswith("@") and grp.getgrnam(name[1:]).gr_gid in groups
    return Caller(user.pw_name, uid, is_admin)
