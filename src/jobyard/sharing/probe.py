"""Run under the manager's account before a shared yard starts, to see what that account can reach."""

import importlib.util
import os
import sys


def main() -> None:
    for name in ("apsw", "starlette", "uvicorn"):
        if importlib.util.find_spec(name) is None:
            sys.exit(f"they cannot import {name}")
    if not os.access(sys.argv[-1], os.X_OK):
        print("unreachable")
