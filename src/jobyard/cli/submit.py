"""`jobyard submit`."""

from __future__ import annotations

import argparse
import functools
import sys

from jobyard.errors import InputError
from jobyard.model.quoting import arguments_of

from .parsing import Command, Parser, client, whole_number
from .terminal import print_json_array, safe, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from jobyard.client.results import Ad


def _add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a submit file, a DAG, or - for a submit file on stdin")
    add("assignments", nargs="*", default=[], metavar="NAME=VALUE", help="submit commands or macros to set")
    add("--wait", action="store_true", help="wait for the jobs, and exit with 1 unless all succeed")
    add("--dry-run", action="store_true", help="queue nothing, and print what the engine would be sent")
    add("--json", action="store_true", help="print JSON: the cluster ids, or with --dry-run the ads")
    add("--engine", metavar="NAME", help="where they run: local, htcondor, slurm, pbs or a configured name")
    add = parser.add_argument_group("for a DAG").add_argument
    add("--force", action="store_true", help="run every node, whatever an earlier run finished")
    add("--name", metavar="TEXT", help="the batch name")
    add("--priority", type=int, metavar="N", help="added to each node's priority")
    add("--max-jobs", type=whole_number, metavar="N", help="the most nodes with jobs in the queue")
    add("--max-idle", type=whole_number, metavar="N", help="start no node while N jobs wait (default: 1000)")


def _dag_options(arguments: argparse.Namespace) -> dict[str, Any] | None:
    """None for a submit file."""
    from jobyard.client.submitting import is_dag

    values = {
        name: getattr(arguments, name) for name in ("force", "name", "priority", "max_jobs", "max_idle")
    }
    given = {name: value for name, value in values.items() if value is not None and value is not False}
    if is_dag(arguments.file):
        return given
    if given:
        raise InputError(
            f"--{min(given).replace('_', '-')} is for a DAG, and {arguments.file} is not one\n"
            "  a submit file takes settings such as batch_name=TEXT, priority=N and max_idle=N"
        )
    return None


def _submit(arguments: argparse.Namespace) -> int:
    options = _dag_options(arguments)
    if arguments.dry_run:
        return _dry_run(arguments, options)
    yard = client()
    if options is None:
        clusters = yard.submit(arguments.file, arguments.assignments, engine=arguments.engine)
    else:
        clusters = [
            yard.submit_dag(arguments.file, arguments.assignments, engine=arguments.engine, **options)
        ]
    if arguments.json:
        print(clusters)
    else:
        sys.stdout.writelines(f"{cluster}\n" for cluster in clusters)
    if not (arguments.wait and clusters):
        return 0
    from .wait import wait_for

    sys.stdout.flush()
    code = wait_for(yard, [str(cluster) for cluster in clusters], None)
    if options is not None and not code:  # after a failure, they were in the explanation
        for warning in yard.show(clusters[0]).get("DAG_Warnings", ()):
            warn(warning)
    return code


def _dry_run(arguments: argparse.Namespace, dag_options: dict[str, Any] | None) -> int:
    from jobyard.client.submitting import config_for_submitting
    from jobyard.yard import Yard

    if arguments.wait:
        raise InputError("--dry-run queues nothing for --wait to wait for\n  leave one of them out")
    is_for_a_cluster = config_for_submitting(Yard()).engine(arguments.engine) is not None
    if dag_options is not None:
        return _dry_run_dag(arguments, dag_options, is_for_a_cluster)
    if is_for_a_cluster and not arguments.json:
        from .rehearsal import Rehearsal

        Rehearsal(on_warning=warn).submit(arguments.file, arguments.assignments, engine=arguments.engine)
        return 0
    ads = client().dry_run(arguments.file, arguments.assignments, engine=arguments.engine)
    if arguments.json:
        print_json_array(ads)
    else:
        _print_commands(ads)
    return 0


def _dry_run_dag(arguments: argparse.Namespace, options: dict[str, Any], is_for_a_cluster: bool) -> int:
    from jobyard.client.dags import DagFile
    from jobyard.model.workflow import FILE
    from jobyard.yard import Yard

    dag_file = DagFile(arguments.file, arguments.assignments, rescue=not options.get("force"))
    parts = dag_file.rehearse(Yard(), arguments.engine, warn, options.get("name"), options.get("priority", 0))
    if arguments.json:
        print_json_array(ad for part in parts for ad in part.ads())
        return 0
    warn_once = functools.cache(warn)  # many nodes may share a file
    for part in parts:
        if is_for_a_cluster and part.clusters and FILE not in part.clusters[0].ad:
            from .rehearsal import Rehearsal

            print(safe(f"# node {part.clusters[0].ad['DAGNodeName']}"))
            Rehearsal(on_warning=warn_once)._send(list(map(vars, part.clusters)), [], arguments.engine, [])
        else:
            _print_commands(part.ads())
    return 0


def _print_commands(ads: Iterable[Ad]) -> None:
    from .rows import shell_words

    for ad in ads:
        node = f"{ad['DAGNodeName']}: " if "DAGNodeName" in ad else ""
        print(f"{ad['ClusterId']}.{ad['ProcId']}  {safe(node + shell_words([ad['Cmd'], *arguments_of(ad)]))}")


COMMANDS = {
    "submit": Command(
        "[OPTIONS] FILE [NAME=VALUE...]",
        "Queues the jobs of an HTCondor submit file, all or none, and prints each cluster id.\n"
        "A DAG has one id. Submitted again, it carries on where it failed or was stopped.",
        [
            "jobyard submit sweep.sub && jobyard q --watch",
            "jobyard submit --wait sweep.sub request_memory=8GB",
            "jobyard submit --dry-run sweep.sub",
            "jobyard submit --wait flow.dag",
        ],
        _add_arguments,
        _submit,
    )
}
