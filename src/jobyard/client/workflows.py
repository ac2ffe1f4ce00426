"""The part of `Client` that submits workflows."""

from __future__ import annotations

import os
import time

from jobyard.errors import InputError

from .base import ClientBase, refuse_empty

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from .command import Text


class WorkflowClient(ClientBase):
    def submit_dag(
        self,
        file: Text | Sequence[Text],
        assignments: Mapping[str, object] | Sequence[str] = (),
        *,
        engine: str | None = None,
        force: bool = False,
        name: str | None = None,
        priority: int = 0,
        max_jobs: int | None = None,
        max_idle: int | None = None,
        max_pre: int | None = None,
        max_post: int | None = None,
        rescue: bool | int = True,
        use_dag_dir: bool = False,
        always_run_post: bool = False,
        attributes: Mapping[str, Any] | None = None,
    ) -> int:
        """Starts the workflow in a DAGMan file, and returns its cluster id once that is on disk.

        If the file's last run from this directory is unfinished, that one's id is returned. If it failed or
        was removed, its finished nodes stay done, unless `force` is set. A limit of 0 is no limit. `rescue`
        is whether to follow DAGMan's newest rescue file, or the number of one. A list of files makes one
        workflow. `attributes` are for its own job.
        """
        began = time.time()
        from jobyard.model import workflow
        from jobyard.model.dag import collector_paused

        from .command import as_text
        from .dags import DagFile

        refuse_empty(name=name)
        files = [file] if isinstance(file, (str, bytes, os.PathLike)) else list(file)
        if not files:
            raise InputError("name a DAG file")
        with collector_paused():
            dag_file = DagFile(
                files[0], assignments, files[1:], not force if rescue is True else rescue, use_dag_dir
            )
            parsed = dag_file.request()
        numbers = {
            "JobPrio": priority or None,
            workflow.MAX_JOBS: max_jobs,
            workflow.MAX_IDLE: max_idle,
            workflow.MAX_PRE: max_pre,
            workflow.MAX_POST: max_post,
        }
        body = {
            **parsed,
            "attributes": {**(attributes or {}), **{n: v for n, v in numbers.items() if v is not None}},
            "engine": engine,
            "name": name and as_text(name),
            "force": force,
            "always_run_post": always_run_post,
            "began": began,
        }
        try:
            reply = self._transport.post("/workflows", body)
        except InputError:
            self._warn_of(dag_file.warnings())
            raise
        self._warn_of((dag_file.warnings() if reply["is_new"] else []) + reply["warnings"])
        if force and rescue is True:
            dag_file.retire_rescue_files()
        return int(reply["id"])
