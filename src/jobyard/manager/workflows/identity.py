"""Which runs are of the same work, so that one carries on from another and two never overlap."""

from __future__ import annotations

import hashlib
import os

from jobyard.errors import InputError
from jobyard.model.workflow import Workflow
from jobyard.store.database import encode
from jobyard.store.reader import Reader


def identity_of(uid: int | None, directory: str, files: list[str], assignments: list[str]) -> str:
    """The paths have their links followed."""
    given = (assignment.partition("=") for assignment in assignments)
    # Their order counts only among those of one name.
    settings = sorted(((n.strip().lower(), v.strip()) for n, _, v in given), key=lambda pair: pair[0])
    return hashlib.sha256(encode([uid, directory, files, *settings]).encode()).hexdigest()


def check_runs_alone(store: Reader, flow: Workflow, parent: int | None) -> None:
    """Of one that is about to open. A DAG that rewrites its own file may still be nested in itself."""
    rivals = set(store.workflows.under_way(flow.identity)) - {flow.id}
    while rivals and parent is not None:
        rivals.discard(parent)
        parent = store.workflows.owner_of(parent)
    if rivals:
        outer = store.workflows.owner_of(rival := min(rivals))
        what = f"sub-DAG {rival} of workflow {outer}" if outer else f"workflow {rival}"
        raise InputError(
            f"{os.path.basename(flow.outline.path)} is already under way in that directory, as {what}\n"
            f"  run it after `jobyard wait {rival}`, or in another directory"
        )
