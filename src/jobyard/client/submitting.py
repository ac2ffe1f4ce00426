"""Reads a submit file on the user's side, with the user's rights, directory and environment."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from jobyard.config import Config, load_config
from jobyard.config.engines import EngineConfig
from jobyard.errors import InputError
from jobyard.submit import Submission, read_submit_file
from jobyard.submit.limits import MAX_FILE_BYTES
from jobyard.yard import Yard

from .command import as_text, current_umask, working_directory
from .transport import BrokenConnectionError, NotListeningError, Transport, encode_request

if TYPE_CHECKING:
    from .command import Text

_STATUS_SECONDS = 60.0


def config_for_submitting(yard: Yard) -> Config:
    """A shared yard's file may hold the secrets of sinks, and is the admins' business: its manager tells."""
    if not (yard.is_shared and os.geteuid()):
        return load_config(yard.config)
    with contextlib.suppress(NotListeningError, BrokenConnectionError):
        status, _ = Transport(yard, print).exchange(encode_request("GET", "/status", None), _STATUS_SECONDS)
        engines = {name: EngineConfig(**values) for name, values in status["engines"].items()}
        return Config(locations=status["locations"], default_engine=status["default_engine"], engines=engines)
    return Config()


def engine_kind(config: Config, engine: str | None) -> str:
    """An unknown name is left for the manager to refuse, since it may know more engines."""
    with contextlib.suppress(InputError):
        if chosen := config.engine(engine):
            return chosen.kind
    return "local"


def assignment_words(assignments: Mapping[str, object] | Sequence[str]) -> list[str]:
    if isinstance(assignments, Mapping):
        assignments = [f"{name}={value}" for name, value in assignments.items()]
    return [as_text(assignment) for assignment in assignments]


def is_dag(file: Text) -> bool:
    from jobyard.submit.dag import is_dag_file

    return os.fsdecode(file) != "-" and is_dag_file(os.fsdecode(file), working_directory(None))


def read_file(
    yard: Yard,
    file: Text,
    assignments: Mapping[str, object] | Sequence[str],
    new_cluster_id: Callable[[], int],
    text: bytes | None = None,
    engine: str | None = None,
) -> Submission:
    """`text` stands in for the file's content. The file "-" is stdin."""
    path = os.fsdecode(file)
    if path.lower().endswith(".dag"):
        raise InputError(f"{path} is a DAG, not a submit file\n  use condor_submit_dag or `jobyard submit`")
    if path == "-" and text is None:
        text = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    config = config_for_submitting(yard)
    submission = read_submit_file(
        "<stdin>" if path == "-" else path,
        text=text,
        assignments=assignment_words(assignments),
        cwd=as_text(working_directory(None)),
        environ={as_text(name): as_text(value) for name, value in os.environ.items()},
        new_cluster_id=new_cluster_id,
        map_location=config.map_location if config.locations else str,
        engine_kind=engine_kind(config, engine),
    )
    for cluster in submission.clusters:
        cluster.ad.setdefault("JobUmask", current_umask())
    return submission
