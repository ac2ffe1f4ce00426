"""The files that a node and the yard exchange; `drivers/depot.py` lists them.

They are in marshal's format 2, which every Python 3 reads. Importing json would double a short job's cost.
"""

from __future__ import annotations

import marshal
import os

from ..formats import refuse_newer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT = 1
NEWS, ORDERS, LOG = "news", "orders", "node.log"
BELL = 17
"""SIGCHLD, which is harmless where a system sends it to all of a job's processes."""
# The beginnings of the variables that a system sets for a job.
SYSTEMS_OWN = ("SLURM", "PBS_", "_CONDOR_", "BATCH_SYSTEM", "NCPUS", "TMPDIR")
DEVICE_LISTS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK")


def claim_path(folder: str, index: int) -> str:
    return f"{folder}/{index}.claim"


def wish_path(folder: str, index: int) -> str:
    return f"{folder}/{index}.wish"


def encode(content: Any) -> bytes:
    return marshal.dumps((FORMAT, content), 2)


def read(path: str) -> Any:
    """Raises OSError, or ValueError for a file that is damaged."""
    with open(path, "rb") as file:
        try:
            version, content = marshal.loads(file.read())
        except (EOFError, TypeError, MemoryError):
            version = None
    refuse_newer(path, version, FORMAT)
    if version != FORMAT:
        raise ValueError(f"{path} is damaged")
    return content


def split_common(parts: list[dict[str, Any]]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """What all of them have alike, and the rest of each."""
    common = {
        name: value
        for name, value in parts[0].items()
        if all(name in part and (part[name] is value or part[name] == value) for part in parts)
    }
    return common, [{name: part[name] for name in part if name not in common} for part in parts]


def encode_orders(attempts: list[int], launches: list[dict[str, Any]]) -> bytes:
    common, own = split_common(launches)
    return encode((common, attempts, [marshal.dumps(each, 2) for each in own]))


def read_orders(folder: str, index: int) -> tuple[int, dict[str, Any]]:
    common, attempts, own = read(f"{folder}/{ORDERS}")
    return attempts[index], {**common, **marshal.loads(own[index])}


class Post:
    """A node's end of the depot."""

    def __init__(self, folder: str, index: int, attempt: int) -> None:
        self._folder = folder
        self._index = index
        self._attempt = attempt
        self._serial = 0

    def send(self, report: dict[str, Any]) -> bool:
        self._serial += 1
        draft = f"{self._folder}/{self._index}.report"
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                file.write(encode({**report, "attempt": self._attempt}))
            os.rename(draft, f"{os.path.dirname(self._folder)}/{NEWS}/{self._attempt}.{self._serial}")
        except OSError as error:
            os.write(2, f"cannot report on attempt {self._attempt}: {error}\n".encode(errors="replace"))
            return False
        return True

    def beat(self) -> None:
        """Shows that the attempt is alive, even if the system has lost sight of it."""
        import contextlib

        with contextlib.suppress(OSError):
            os.utime(claim_path(self._folder, self._index), follow_symlinks=False)

    def wish(self) -> dict[str, Any] | None:
        try:
            os.close(os.open(self._folder, os.O_RDONLY))  # makes NFS look afresh at what is in it
            wish: dict[str, Any] = read(wish_path(self._folder, self._index))
        except (OSError, ValueError):
            return None
        return wish
