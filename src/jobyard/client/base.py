"""What the parts of `Client` share."""

from __future__ import annotations

import os

from jobyard.errors import InputError, JobyardWarning
from jobyard.yard import Yard

from .transport import Transport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    Id = int | str


def id_texts(ids: Sequence[Id]) -> list[str]:
    for job_id in ids:
        if isinstance(job_id, float):
            raise InputError(
                f"give a job id as a string, such as '7.10': as a number, {job_id} may have lost a zero"
            )
        if not isinstance(job_id, (int, str)) or not str(job_id) or "," in str(job_id):
            raise InputError(f"{job_id!r:.80} is not a job id\n  give each id by itself, such as 7 or 7.0")
    return [str(job_id) for job_id in ids]


def refuse_empty(**values: str | None) -> None:
    """An unset shell variable must not pass for an option that was left out."""
    for name, value in values.items():
        if not isinstance(value, str | None):
            raise InputError(f"the {name} must be a string, not {value!r:.80}")
        if value is not None and not value.strip():
            raise InputError(f"the {name} is empty")


def _issue_warning(message: str) -> None:
    import warnings

    warnings.warn(message, JobyardWarning, stacklevel=4)


class ClientBase:
    def __init__(
        self, home: str | os.PathLike[str] | None = None, *, on_warning: Callable[[str], None] | None = None
    ) -> None:
        self._yard = Yard(home)
        self._warn = on_warning or _issue_warning
        self._transport = Transport(self._yard, self._warn)

    def _warn_of(self, warnings: list[str]) -> None:
        for warning in warnings:
            self._warn(warning)


def site_variables() -> dict[str, str]:
    """What the manager needs in order to reach the cluster that this user's own commands reach."""
    prefixes = ("SLURM_CONF", "SBATCH_", "CONDOR_CONFIG", "_CONDOR_SCHEDD", "_condor_SCHEDD", "PBS_")
    return {name: value for name, value in os.environ.items() if name == "PATH" or name.startswith(prefixes)}
