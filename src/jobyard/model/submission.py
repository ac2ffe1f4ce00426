"""What a client hands to the manager."""

from dataclasses import dataclass, field
from typing import Any

MAX_JOBS = 1_000_000  # in one submission


@dataclass
class ClusterSpec:
    """The jobs of one cluster. Values are in an ad's JSON form, where an expression is `{"expr": text}`."""

    count: int
    ad: dict[str, Any]
    """Attributes that all the jobs share."""
    varying: dict[str, list[Any]] = field(default_factory=dict)
    """The other attributes, each with one value a job. None means that the job lacks the attribute."""
    id: int | None = None
    """A reserved cluster id, or None to have the manager choose."""

    def job_attrs(self, proc: int) -> dict[str, Any]:
        return {name: values[proc] for name, values in self.varying.items() if values[proc] is not None}
