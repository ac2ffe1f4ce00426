"""Makes a directory fit to be a shared yard. Root does this at each start."""

from __future__ import annotations

import contextlib
import grp
import json
import os
import pwd
import stat
import subprocess
from pathlib import Path
from typing import Any

from jobyard.config import load_config
from jobyard.config.sharing import Sharing
from jobyard.errors import InputError, UnavailableError
from jobyard.runner.bootstrap import python_command
from jobyard.yard import SHARED_HOME, Yard

_FORMAT = 1
_ACCOUNT = "jobyard"
_SPARE_IDS = range(65533, 65000, -1)  # Debian and systemd give these to nobody
_ADVICE = f"set JOBYARD_HOME to a new directory that every user can reach, such as {SHARED_HOME}"
_OPEN_TO_OTHERS = stat.S_IWGRP | stat.S_IWOTH


def claim_home(yard: Yard, verb: str) -> None:
    """Once this returns, nobody but root can add to the directory."""
    if os.geteuid() != 0:
        raise UnavailableError(
            f"only root can {verb} the shared yard {yard.home}\n"
            f"  have root run `jobyard daemon {verb} --shared`"
        )
    try:
        missing = [path for path in (Path(yard.home), *Path(yard.home).parents) if not path.exists()]
        for path in reversed(missing):
            path.mkdir(exist_ok=True)
            path.chmod(0o755)
        if os.stat(yard.home).st_uid != 0:
            raise UnavailableError(f"{yard.home} belongs to another user, and not to root\n  {_ADVICE}")
        if not yard.is_shared and set(os.listdir(yard.home)) - _before_sharing(yard):
            what = "a private yard" if os.path.exists(yard.store) else "a directory with other files in it"
            raise UnavailableError(f"{yard.home} is {what}, and cannot become a shared yard\n  {_ADVICE}")
        os.chmod(yard.home, 0o755)
        for entry in os.scandir(yard.home):
            status = entry.stat(follow_symlinks=False)
            is_open = status.st_mode & _OPEN_TO_OTHERS and not (
                entry.is_symlink() or entry.path == yard.socket
            )
            if (status.st_uid != 0 and entry.path != yard.state) or is_open:
                raise UnavailableError(
                    f"users other than root can change {entry.path}\n"
                    "  check what it holds, then give it to root with chown and chmod go-w"
                )
    except OSError as error:
        raise UnavailableError(
            f"cannot use {yard.home} as a shared yard: {error.strerror}\n  {_ADVICE}"
        ) from None


def _before_sharing(yard: Yard) -> set[str]:
    paths = (yard.config, yard.start_lock, yard.shared_marker + ".new")
    return {"lost+found", *map(os.path.basename, paths)}


def prepare(yard: Yard) -> list[str]:
    """Returns warnings."""
    config = load_config(yard.config)
    settings = {
        "format": _FORMAT,
        **_account(yard, config.sharing),
        "socket_gid": _group(yard, config.sharing),
    }
    _check_reachable(yard, settings)
    try:
        if settings != _read_marker(yard):
            _write_marker(yard, settings)
        yard.look_again()
        for directory in (yard.output, yard.spool, yard.keeper, yard.state):
            os.makedirs(directory, exist_ok=True)
            os.chmod(directory, 0o711 if directory == yard.state else 0o755)
        _hand_over(yard, settings["uid"], settings["gid"])
    except OSError as error:
        raise UnavailableError(f"cannot set up {error.filename or yard.home}: {error.strerror}") from None
    return [*config.warnings, *_unsafe_parents(yard)]


def _read_marker(yard: Yard) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        if isinstance(marker := json.loads(Path(yard.shared_marker).read_bytes()), dict):
            if marker.get("format", 0) > _FORMAT:
                raise UnavailableError(f"{yard.shared_marker} is from a newer jobyard\n  upgrade jobyard")
            return marker
    return {}


def _write_marker(yard: Yard, settings: dict[str, Any]) -> None:
    with open(yard.shared_marker + ".new", "w") as file:
        os.fchmod(file.fileno(), 0o644)
        json.dump(settings, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, yard.shared_marker)


def _account(yard: Yard, sharing: Sharing) -> dict[str, Any]:
    try:
        user = pwd.getpwnam(sharing.account or _ACCOUNT)
    except (KeyError, ValueError):
        if sharing.account:
            raise InputError(
                f"{yard.config}: account: there is no account named {sharing.account!r}\n"
                "  make it with `useradd --system`, or leave the setting out"
            ) from None
        spare = next(number for number in _SPARE_IDS if not _is_taken(number))
        return {"uid": spare, "gid": spare, "groups": []}
    if user.pw_uid == 0:
        raise InputError(f"{yard.config}: account: the manager does not run as root\n  leave the setting out")
    return {"uid": user.pw_uid, "gid": user.pw_gid, "groups": os.getgrouplist(user.pw_name, user.pw_gid)}


def _is_taken(number: int) -> bool:
    for look_up in (pwd.getpwuid, grp.getgrgid):
        with contextlib.suppress(KeyError):
            return bool(look_up(number))
    return False


def _group(yard: Yard, sharing: Sharing) -> int | None:
    try:
        return None if sharing.group is None else grp.getgrnam(sharing.group).gr_gid
    except (KeyError, ValueError):
        raise InputError(f"{yard.config}: group: there is no group named {sharing.group!r}") from None


def _check_reachable(yard: Yard, settings: dict[str, Any]) -> None:
    """The manager, and every user's keeper, run this installation with no right but everyone's."""
    command = python_command(("-I",), "sharing.probe", "probe", yard.home)
    account = {"user": settings["uid"], "group": settings["gid"], "extra_groups": settings["groups"]}
    try:
        done = subprocess.run(command, capture_output=True, cwd="/", errors="replace", **account)
        if done.returncode == 0 and done.stdout:
            raise UnavailableError(f"other users cannot reach {yard.home}\n  {_ADVICE}")
        problem = done.stderr.strip().rpartition("\n")[2] if done.returncode else None
    except OSError as error:
        problem = f"{command[0]}: {error.strerror}"
    if problem is not None:
        raise UnavailableError(
            f"other users cannot run this installation of jobyard: {problem}\n"
            "  install it, and its Python, where everyone can read, such as a virtual environment in /opt"
        )


def _hand_over(yard: Yard, uid: int, gid: int) -> None:
    """Root may have left files of its own, as a salvage does, or have named another account."""
    os.chown(yard.state, 0, 0)  # so that nothing is swapped between the look and the chown
    for entry in os.scandir(yard.state):
        if entry.is_file(follow_symlinks=False) and entry.stat().st_nlink == 1:
            os.chown(entry.path, uid, gid, follow_symlinks=False)
    os.chown(yard.state, uid, gid)
    if os.path.exists(yard.config) and not (mode := os.stat(yard.config).st_mode) & stat.S_IROTH:
        os.chown(yard.config, -1, gid)
        os.chmod(yard.config, stat.S_IMODE(mode) | stat.S_IRGRP)


def _unsafe_parents(yard: Yard) -> list[str]:
    return [
        f"users other than root can change {parent}, and so could put another yard in this one's place\n"
        f"  {_ADVICE}"
        for parent in Path(yard.home).resolve().parents
        if (status := parent.stat()).st_uid != 0
        or (status.st_mode & _OPEN_TO_OTHERS and not status.st_mode & stat.S_ISVTX)
    ][:1]
