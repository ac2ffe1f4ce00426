"""Where the launchers come in. It imports only the command that was asked for."""

from __future__ import annotations

import os
import sys

from jobyard.cli.main import undo_locale_coercion
from jobyard.cli.terminal import note
from jobyard.errors import JobyardError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .tool import Tool

_SHARED_MODULES = {"rm": "actions", "hold": "actions", "release": "actions"}


def main(name: str, words: list[str]) -> int:
    """As in HTCondor, every failure exits with 1."""
    undo_locale_coercion()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="surrogateescape")  # a script gets a file name's bytes as they are
    verb = name.removeprefix("condor_")
    module = __import__(f"jobyard.compat.{_SHARED_MODULES.get(verb, verb)}", fromlist=["TOOLS"])
    tool: Tool = module.TOOLS[name]
    try:
        code = tool.invoke(name, words)
        if sys.stdout:
            sys.stdout.flush()
    except JobyardError as error:
        note(f"{name}: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        # Python would otherwise try the unwritten output again on its way out, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return 141
        note(f"{name}: {error.filename or 'cannot write the result'}: {error.strerror}")
        return 1
    return code
