"""Where the launchers come in. It imports only the command that was asked for."""

from __future__ import annotations

import sys

from jobyard.cli.program import run_program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .tool import Tool

_SHARED_MODULES = {"rm": "actions", "hold": "actions", "release": "actions"}


def main(name: str, words: list[str]) -> int:
    """As in HTCondor, every failure exits with 1."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="surrogateescape")  # a script gets a file name's bytes as they are
    verb = name.removeprefix("condor_")
    module = __import__(f"jobyard.compat.{_SHARED_MODULES.get(verb, verb)}", fromlist=["TOOLS"])
    tool: Tool = module.TOOLS[name]
    return run_program(name, lambda: tool.invoke(name, words), failure_code=1)
