"""`jobyard submit`."""

from __future__ import annotations

import argparse
import sys

from jobyard.errors import InputError
from jobyard.model.quoting import arguments_of

from .parsing import Command, Parser, client
from .terminal import print_json_array, safe, warn


def _add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a submit file, or - for stdin")
    add("assignments", nargs="*", default=[], metavar="NAME=VALUE", help="submit commands or macros to set")
    add("--wait", action="store_true", help="wait for the jobs, and exit with 1 unless all succeed")
    add("--dry-run", action="store_true", help="queue nothing, and print what the engine would be sent")
    add("--json", action="store_true", help="print JSON: the cluster ids, or with --dry-run the ads")
    add("--engine", metavar="NAME", help="where they run: local, htcondor, slurm, pbs or a configured name")


def _submit(arguments: argparse.Namespace) -> int:
    if arguments.dry_run:
        return _dry_run(arguments)
    yard = client()
    clusters = yard.submit(arguments.file, arguments.assignments, engine=arguments.engine)
    if arguments.json:
        print(clusters)
    else:
        sys.stdout.writelines(f"{cluster}\n" for cluster in clusters)
    if not (arguments.wait and clusters):
        return 0
    from .wait import wait_for

    sys.stdout.flush()
    return wait_for(yard, [str(cluster) for cluster in clusters], None)


def _dry_run(arguments: argparse.Namespace) -> int:
    from jobyard.client.submitting import config_for_submitting
    from jobyard.yard import Yard

    from .rows import shell_words

    if arguments.wait:
        raise InputError("--dry-run queues nothing for --wait to wait for\n  leave one of them out")
    if config_for_submitting(Yard()).engine(arguments.engine) and not arguments.json:
        from .rehearsal import Rehearsal

        Rehearsal(on_warning=warn).submit(arguments.file, arguments.assignments, engine=arguments.engine)
        return 0
    ads = client().dry_run(arguments.file, arguments.assignments)
    if arguments.json:
        print_json_array(ads)
        return 0
    for ad in ads:
        print(f"{ad['ClusterId']}.{ad['ProcId']}  {safe(shell_words([ad['Cmd'], *arguments_of(ad)]))}")
    return 0


COMMANDS = {
    "submit": Command(
        "[OPTIONS] FILE [NAME=VALUE...]",
        "Queues the jobs of an HTCondor submit file, all or none, and prints each cluster id.",
        [
            "jobyard submit sweep.sub && jobyard q --watch",
            "jobyard submit --wait sweep.sub request_memory=8GB",
            "jobyard submit --dry-run sweep.sub",
        ],
        _add_arguments,
        _submit,
    )
}
