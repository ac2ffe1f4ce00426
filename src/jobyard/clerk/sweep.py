"""Lists a user's spool, and removes from it what the manager names."""

from __future__ import annotations

import os

from jobyard.runner.checkpoint.plan import SPOOL_PREFIX
from jobyard.runner.checkpoint.removal import remove_checkpoints
from jobyard.runner.sandbox import trees
from jobyard.runner.sandbox.spool import ATTEMPT_PREFIX, JOB_PREFIX, clear


def names_in(spool: str) -> list[str]:
    """None of a spool that is a symbolic link, which could lead anywhere."""
    return [] if os.path.islink(spool) or not os.path.exists(spool) else os.listdir(spool)


def remove(path: str, names: list[str]) -> dict[str, str]:
    """Returns why some could not be removed."""
    failures = {}
    spool = os.open(path, trees.OPEN_DIRECTORY)
    try:
        for name in names:
            try:
                _remove(name, path, spool)
            except OSError as error:
                failures[name] = str(error)
    finally:
        os.close(spool)
    return failures


def _remove(name: str, path: str, spool: int) -> None:
    if name.startswith(SPOOL_PREFIX):
        remove_checkpoints(f"{path}/{name}")
    elif name.startswith(JOB_PREFIX):
        # If the job is retried meanwhile, its attempt must find all its files or none.
        aside = f"{ATTEMPT_PREFIX}0"  # no attempt has this number
        trees.remove(aside, spool)
        os.rename(name, aside, src_dir_fd=spool, dst_dir_fd=spool)
        trees.remove(aside, spool)
    else:
        clear(name, spool)
