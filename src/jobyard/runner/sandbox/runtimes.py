"""Finds a container runtime."""

from __future__ import annotations

import errno
import os

from . import names
from .plan import CONTAINER, Container, ProblemError

APPTAINERS = ("apptainer", "singularity")
# Docker comes last: its client is often installed for accounts that may not use its engine.
ENGINES = ("podman", "docker")
PULLED_SCHEMES = ("docker", "oras", "library")


def find_runtime(candidates: tuple[str, ...], search_path: str) -> str | None:
    for name in candidates:
        for directory in filter(os.path.isabs, search_path.split(os.pathsep)):
            path = os.path.join(directory, name)
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return None


def choose_runtime(container: Container) -> str:
    image = container["image"]
    scheme = names.scheme_of(image)
    if scheme not in (None, *PULLED_SCHEMES, *names.FETCHED_SCHEMES):
        message = f"cannot fetch the image {image}: {names.unmapped(image)}"
        raise ProblemError(CONTAINER, errno.EPROTONOSUPPORT, message)
    candidates = APPTAINERS + (ENGINES if scheme == "docker" else ())
    if runtime := find_runtime(candidates, container["search_path"]):
        return runtime
    wanted = f"{', '.join(candidates[:-1])} or {candidates[-1]}"
    message = (
        f"the image {image} needs {wanted}, and none is on the manager's PATH; "
        "install one or add it to PATH, and run `jobyard daemon restart`"
    )
    raise ProblemError(CONTAINER, errno.ENOENT, message)
