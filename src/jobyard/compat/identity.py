"""How the yard and its user are named in HTCondor's terms."""

import os
import pwd

from jobyard import __version__

_IMITATED_RELEASE = "25.14.1 2026-10-16"


def version() -> str:
    return f"$CondorVersion: {_IMITATED_RELEASE} PackageID: jobyard-{__version__} $"


def architecture() -> str:
    machine = os.uname().machine
    return {"x86_64": "X86_64", "arm64": "aarch64"}.get(machine, machine)


def platform() -> str:
    return f"$CondorPlatform: {architecture()}-{os.uname().sysname} $"


def user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def scheduler() -> str:
    return f"{user()}@{os.uname().nodename}"
