"""The command line that starts one of jobyard's own processes."""

from __future__ import annotations

import os
import sys

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))

STANDARD_LIBRARY_ONLY = ("-I", "-S")


def python_command(flags: tuple[str, ...], module: str, role: str, *arguments: str) -> list[str]:
    """Calls the module's `main`, however this package was found. `role` is there to be seen in `ps`."""
    script = f"import sys; sys.path.append(sys.argv[1]); from jobyard.{module} import main; main()"
    return [sys.executable, *flags, "-X", "utf8", "-c", script, _PACKAGE_PARENT, role, *arguments]
