"""Takes a checkpoint from inside a job. It needs no manager, and writes nothing to the job's streams."""

from __future__ import annotations

import gc
import io
import sys

from jobyard.errors import InputError, UnavailableError
from jobyard.runner.checkpoint.asking import NotCheckpointingError, ask_for_checkpoint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def checkpoint() -> int:
    """Inside a job, takes a checkpoint and returns its generation once that is durable.

    It first flushes every Python file object that is open for writing. Call it where the job's state files
    and outputs agree with each other, which is seldom so in a signal handler.
    """
    for file in _open_files():
        _flush(file)
    return save()


def save() -> int:
    try:
        return ask_for_checkpoint()
    except NotCheckpointingError:
        raise InputError(
            "a checkpoint can be saved only inside a job that checkpoints\n"
            "  queue it with `jobyard run --checkpoint-file STATE --checkpoint-output RESULTS`,"
            " or with checkpoint_files in its submit file"
        ) from None
    except OSError as error:
        raise UnavailableError(f"the checkpoint was not saved: {error.strerror or error}") from None


def _open_files() -> list[io.IOBase]:
    gc.unfreeze()  # what gc.freeze() has set aside is not listed
    objects = gc.get_objects()
    # By type, since isinstance would wake every lazy proxy; by its id, since a class may be unhashable.
    kinds = {id(kind): kind for kind in map(type, objects)}
    file_kinds = {key for key, kind in kinds.items() if io.IOBase.__base__ in type.mro(kind)}
    files: list[Any] = [sys.stdout, sys.stderr, *(each for each in objects if id(type(each)) in file_kinds)]
    # A wrapper may pass its bytes to a buffer without flushing that, so buffers come last.
    return sorted(files, key=lambda file: type(file) in (io.BufferedWriter, io.BufferedRandom))


def _flush(file: io.IOBase) -> None:
    try:
        if not hasattr(file, "writable") or file.writable():
            file.flush()
    except (ValueError, AttributeError, ConnectionError):
        pass  # it is closed, detached or half made, or its reader has gone
    except (OSError, RuntimeError) as error:  # the latter when a signal handler has interrupted a write
        name = getattr(file, "name", "a file")
        raise UnavailableError(f"the checkpoint was not saved: cannot flush {name}: {error}") from None
