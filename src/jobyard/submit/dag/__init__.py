"""DAGs and rescue files in, status files and pictures out. See docs/reference/dag-files.md."""

from jobyard.submit.dag.node_jobs import read_node_jobs
from jobyard.submit.dag.reader import is_dag_file, read_dag
from jobyard.submit.dag.reports import dot_text, status_text
from jobyard.submit.dag.rescue import Rescue, apply_rescue, find_rescue, rescue_notes
from jobyard.submit.dag.scripts import script_command
from jobyard.submit.dag.vetting import check_dag
from jobyard.submit.sources import real_path

__all__ = [
    "Rescue",
    "apply_rescue",
    "check_dag",
    "dot_text",
    "find_rescue",
    "is_dag_file",
    "read_dag",
    "read_node_jobs",
    "real_path",
    "rescue_notes",
    "script_command",
    "status_text",
]
