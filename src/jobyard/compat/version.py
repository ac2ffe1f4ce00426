"""`condor_version`."""

from __future__ import annotations

import os

from jobyard import host
from jobyard.errors import InputError

from . import identity
from .flags import Arguments, Flag
from .tool import Tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .tool import Warn


def _version(arguments: Arguments, warn: Warn) -> int:
    if arguments.operands:
        raise InputError(f"unrecognized argument {arguments.operands[0]:.80}")
    facts = {"arch": host.architecture(), "opsys": os.uname().sysname.upper()}
    asked = [fact for name, fact in facts.items() if name in arguments]
    print("\n".join(asked or [identity.version(), identity.platform()]))
    return 0


TOOLS = {
    "condor_version": Tool(
        "[FLAGS]",
        "Prints the HTCondor release whose output the look-alikes follow, and jobyard's version.",
        [Flag("-a[rch]", "print the architecture"), Flag("-o[psys]", "print the operating system")],
        _version,
    )
}
