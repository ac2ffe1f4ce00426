"""What a salvage returns. Ids come as spans, such as "7", "7-9", "7.0" or "7.0-7.41"."""

from typing import TypedDict


class Losses(TypedDict):
    saved_jobs: int
    saved_events: int
    lost_jobs: list[str]
    """Their records are gone. Each is now a removed job that says so, unless it is still running."""
    lost_job_count: int
    lost_commands: list[str]
    """Clusters whose shared attributes are gone. Their jobs keep their outcomes, but cannot start."""
    uncounted_clusters: list[str]
    """They may have had further jobs, of which nothing is left."""
    untraced_clusters: list[str]
    """Ids of which nothing is left: lost whole, or reserved and never used."""
    lost_events: int
    more_events_may_be_lost: bool
    held_jobs: list[str]
    """They may already have run, or have lost their command."""
    held_job_count: int
    unclaimed_attempts: int
    """Running attempts that belong to no known job. The next manager ends them."""


class SalvageReport(TypedDict):
    store: str
    damage: str | None
    """None if the store is sound, and nothing was done."""
    kept_in: str | None
    """The directory that has the damaged files, and this report."""
    losses: Losses | None
    warnings: list[str]
