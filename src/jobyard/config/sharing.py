"""The [shared] section: who runs a shared yard, and how much of it each user may have."""

from __future__ import annotations

import grp
import pwd
from dataclasses import dataclass, field
from typing import Any

from .table import Table, amount, megabytes, of_type

_LIMITS = {"cpus": amount, "memory": megabytes, "gpus": amount, "running": amount, "queued": amount}


@dataclass(frozen=True)
class Sharing:
    account: str | None = None
    group: str | None = None
    admins: tuple[str, ...] = ()
    """User names, and group names after an @."""
    limits: dict[str, dict[str, float]] = field(default_factory=dict)
    """By user name, with everyone else's under "". `share` is among them."""
    is_set: bool = False


def _share(value: Any) -> float:
    if 0.001 <= (share := amount(value)) <= 1000:
        return share
    raise ValueError("must be from 0.001 to 1000")


def _names(value: Any) -> tuple[str, ...]:
    if type(value) is not list or not all(type(name) is str for name in value):
        raise ValueError('must be a list of users and groups, such as ["ada", "@wheel"]')
    return tuple(value)


def _exists(name: str) -> bool:
    try:
        return bool(grp.getgrnam(name[1:]) if name.startswith("@") else pwd.getpwnam(name))
    except (KeyError, ValueError):
        return False


def _limits(section: Table) -> dict[str, float]:
    taken = {name: section.take(name, read, None) for name, read in {**_LIMITS, "share": _share}.items()}
    return {name: value for name, value in taken.items() if value is not None}


def read_sharing(section: Table) -> tuple[Sharing, list[str]]:
    """Also returns warnings."""
    text = of_type(str, "a name in quotes")
    everyone, users = section.table("limits"), section.table("users")
    tables = {name: users.table(name) for name in users.values}
    common = _limits(everyone)
    sharing = Sharing(
        account=section.take("account", text, None),
        group=section.take("group", text, None),
        admins=section.take("admins", _names, ()),
        limits={**{name: common | _limits(table) for name, table in tables.items()}, "": common},
        is_set=bool(section.values),
    )
    named = [(section.place("admins"), name) for name in sharing.admins]
    named += ((users.place(name), name) for name in tables)
    return sharing, [
        *(warning for table in (section, everyone, *tables.values()) for warning in table.unknown()),
        *(
            f"{place}: this machine has no account or group {name}"
            for place, name in named
            if not _exists(name)
        ),
    ]
