"""A durable batch job queue.

The names in `__all__` are the public Python API. Every submodule is private.
"""

__version__ = "0.1.0"

__all__ = [
    "ActionResult",
    "Ad",
    "Batch",
    "Checkpoint",
    "Client",
    "Consumer",
    "Counts",
    "CursorExpiredError",
    "Daemon",
    "DaemonStatus",
    "Engine",
    "Event",
    "Explanation",
    "Finding",
    "ForbiddenError",
    "Graph",
    "InputError",
    "JobyardError",
    "JobyardWarning",
    "LeakError",
    "Listing",
    "Manifest",
    "ManifestEntry",
    "ManifestProblem",
    "Progress",
    "SalvageReport",
    "Slot",
    "Snapshot",
    "SnapshotReport",
    "Source",
    "Submission",
    "Submitter",
    "Summary",
    "Timeline",
    "UnavailableError",
    "UnknownJobError",
    "Usage",
    "WaitTimeoutError",
    "checkpoint",
    "clean_snapshot",
    "reveal_names",
    "take_snapshot",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .client.client import Client
    from .client.report_results import Daemon, Engine, Graph, Slot, Submission, Submitter, Timeline, Usage
    from .client.results import (
        ActionResult,
        Ad,
        Batch,
        Checkpoint,
        Consumer,
        Counts,
        DaemonStatus,
        Event,
        Explanation,
        Finding,
        Listing,
        Progress,
        Source,
        Summary,
    )
    from .client.saving import checkpoint
    from .doctor.report import SalvageReport
    from .errors import (
        CursorExpiredError,
        ForbiddenError,
        InputError,
        JobyardError,
        JobyardWarning,
        LeakError,
        UnavailableError,
        UnknownJobError,
        WaitTimeoutError,
    )
    from .snapshot.reading import Manifest, ManifestEntry, ManifestProblem, Snapshot
    from .snapshot.taking import SnapshotReport, clean_snapshot, reveal_names, take_snapshot
else:
    # Imported on first use: every command and the keeper pass through this file.
    def __getattr__(name: str) -> object:
        import importlib

        if name not in __all__:
            raise AttributeError(f"module 'jobyard' has no attribute {name!r}")
        is_error = name.endswith(("Error", "Warning"))
        elsewhere = {"Client": ".client.client", "checkpoint": ".client.saving"}
        elsewhere["SalvageReport"] = ".doctor.report"
        reports = ("Daemon", "Engine", "Graph", "Slot", "Submission", "Submitter", "Timeline", "Usage")
        elsewhere |= dict.fromkeys(reports, ".client.report_results")
        of_snapshots = ("Manifest", "ManifestEntry", "ManifestProblem", "Snapshot")
        elsewhere |= dict.fromkeys(of_snapshots, ".snapshot.reading")
        of_taking = ("SnapshotReport", "clean_snapshot", "reveal_names", "take_snapshot")
        elsewhere |= dict.fromkeys(of_taking, ".snapshot.taking")
        module = ".errors" if is_error else elsewhere.get(name, ".client.results")
        return getattr(importlib.import_module(module, __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
