"""The runner on an HTCondor node that shares no file system with the yard.

HTCondor brings the runner and the job's inputs, and returns its outputs. All else goes through its remote
I/O while the job runs: orders, wishes, reports, stdout, stderr and checkpoints.
"""

RETURNED = "jobyard-outputs"
"""The directory whose contents HTCondor returns."""


def receipt_path(folder: str, index: int) -> str:
    return f"{folder}/{index}.receipt"
