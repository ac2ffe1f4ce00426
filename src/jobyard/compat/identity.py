"""How the yard and its user are named in HTCondor's terms."""

import os

from jobyard import __version__
from jobyard.host import architecture, user_name

_IMITATED_RELEASE = "25.14.1 2026-10-16"


def version() -> str:
    return f"$CondorVersion: {_IMITATED_RELEASE} PackageID: jobyard-{__version__} $"


def platform() -> str:
    return f"$CondorPlatform: {architecture()}-{os.uname().sysname} $"


def scheduler() -> str:
    return f"{user_name()}@{os.uname().nodename}"
