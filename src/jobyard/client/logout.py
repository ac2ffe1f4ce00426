"""Whether systemd will end the manager and its jobs when the user logs out."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
from pathlib import Path

_CONFIG_DIRECTORIES = ("usr/lib/systemd", "usr/local/lib/systemd", "run/systemd", "etc/systemd")


def logout_hazard(
    pid: int | str = "self", root: Path = Path("/"), user: str | None = None
) -> tuple[str, str] | None:
    """The danger to that process, and how to avert it."""
    try:
        cgroups = (root / f"proc/{pid}/cgroup").read_text()
        user = user or pwd.getpwuid(os.getuid()).pw_name
    except (OSError, KeyError):
        return None
    remedy = (
        "before you queue jobs, run `loginctl enable-linger` and "
        "`systemd-run --user --scope jobyard daemon restart`"
    )
    if re.search(r"/user@\d+\.service/", cgroups) and not (root / "var/lib/systemd/linger" / user).exists():
        return (
            "this host ends your jobs when your last session closes",
            "run `loginctl enable-linger` to prevent that",
        )
    if re.search(r"/session-\w+\.scope", cgroups) and _kills_sessions(_logind_settings(root), user):
        return "this host ends your jobs when this login session closes (KillUserProcesses)", remedy
    return None


def _logind_settings(root: Path) -> dict[str, str]:
    directories = [root / directory for directory in _CONFIG_DIRECTORIES]
    drop_ins = {
        path.name: path for directory in directories for path in directory.glob("logind.conf.d/*.conf")
    }
    settings: dict[str, str] = {}
    for path in [directory / "logind.conf" for directory in directories] + [
        drop_ins[name] for name in sorted(drop_ins)
    ]:
        with contextlib.suppress(OSError):
            settings.update(re.findall(r"^[ \t]*(\w+)[ \t]*=(.*)$", path.read_text(errors="replace"), re.M))
    return settings


def _kills_sessions(settings: dict[str, str], user: str) -> bool:
    if user in settings.get("KillExcludeUsers", "root").split():
        return False
    if only := settings.get("KillOnlyUsers", "").split():
        return user in only
    return settings.get("KillUserProcesses", "no").strip().lower() in ("yes", "true", "on", "1")
