"""`jobyard run`."""

from __future__ import annotations

import argparse

from .parsing import Command, Parser, client, whole_number
from .terminal import warn

_CHECKPOINT_OPTIONS = {
    "exit_code": ("N", "exiting with N takes a checkpoint and starts the program again"),
    "every": ("DURATION", "request a checkpoint this often"),
    "signal": ("SIG", "the signal that requests one (default: SIGUSR1)"),
    "grace": ("DURATION", "the time that one may take before an eviction (default: 60s)"),
    "keep": ("N", "how many are kept (default: 2)"),
    "destination": ("DIR", "where they are kept (default: in the yard)"),
    "precious": ("DURATION", "never give up this much work just because it is unreachable (default: 1h)"),
    "patience": ("DURATION", "try for such work this long, then hold the job (default: 60s)"),
    "max_restarts": ("N", "hold the job after N restarts in a row with no progress (default: 100)"),
}


def _add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    add(
        "--wait", action="store_true", help="show the job's output in place of its id, and exit with its code"
    )
    add(
        "--count",
        type=whole_number,
        default=1,
        metavar="N",
        help="queue N copies; each has its number in $JOBYARD_PROC",
    )
    add("--cpus", type=whole_number, default=1, metavar="N", help="CPUs to book (default: 1)")
    add("--memory", metavar="SIZE", help="memory to book, such as 4GB; the job is held if it uses more")
    add(
        "--gpus",
        type=float,
        default=0,
        metavar="N",
        help="GPUs to book, or a share of one such as 0.25 (default: none)",
    )
    add(
        "--time",
        metavar="DURATION",
        help="a time limit, such as 90s or 1h30m; the job is held if it runs longer",
    )
    add("--name", help="a batch name, by which `jobyard q` sums jobs up")
    add("--priority", type=int, default=0, metavar="N", help="higher starts first (default: 0)")
    add("--retries", type=whole_number, default=0, metavar="N", help="run it up to N more times if it fails")
    add(
        "--after",
        action="append",
        default=[],
        metavar="ID",
        help="start only when this has succeeded; may be repeated",
    )
    add("--hold", action="store_true", help="queue it held, until `jobyard release`")
    add(
        "--no-rerun",
        action="store_true",
        help="if a crash or restart cuts it off, hold it instead of running it again",
    )
    add("--output", metavar="FILE", help="where stdout goes (default: kept in the yard, for `jobyard logs`)")
    add("--error", metavar="FILE", help="where stderr goes (default: likewise)")
    add("--log", metavar="FILE", help="append its events to this file, in HTCondor's format")
    add("--engine", metavar="NAME", help="where it runs: local, htcondor, slurm, pbs or a configured name")
    add("--dry-run", action="store_true", help="queue nothing, and print what the engine would be sent")
    add = parser.add_argument_group("clusters").add_argument
    add("--partition", "--queue", metavar="NAME", help="Slurm's partition or PBS's queue")
    add("--account", metavar="NAME", help="who is charged")
    add(
        "--engine-option",
        action="append",
        default=[],
        metavar="WORD",
        help="passed on, as in --engine-option=--qos=long; may be repeated",
    )
    add = parser.add_argument_group("checkpoints").add_argument
    for kind, meaning in (
        ("file", "state: copied at each checkpoint and put back on resume"),
        ("output", "a growing output: cut back on resume, as stdout and stderr are"),
    ):
        add(f"--checkpoint-{kind}", action="append", metavar="GLOB", help=f"{meaning}; may be repeated")
    add("--transparent", action="store_true", help="checkpoint the unmodified program, with CRIU")
    for option, (metavar, meaning) in _CHECKPOINT_OPTIONS.items():
        add(f"--checkpoint-{option.replace('_', '-')}", metavar=metavar, help=meaning)


def _parse(parser: Parser, words: list[str]) -> argparse.Namespace:
    """What follows the options is the job's own, `--` included; argparse's view of that varies by version."""
    split = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_args(words[:split])
    if "--wait" in arguments.command:
        warn(
            "--wait comes after the command, so it goes to the job\n  put it first, or -- before the command"
        )
    arguments.command += words[split if arguments.command else split + 1 :]
    return arguments


def _run(arguments: argparse.Namespace) -> int:
    if arguments.wait and (arguments.hold or arguments.dry_run):
        from jobyard.errors import InputError

        other = "--hold" if arguments.hold else "--dry-run"
        raise InputError(
            f"--wait cannot wait for a job that {other} keeps from running\n  leave one of them out"
        )
    yard = client()
    if arguments.dry_run:
        from .rehearsal import Rehearsal

        yard = Rehearsal(on_warning=warn)
    cluster = yard.run(
        arguments.command,
        count=arguments.count,
        cpus=arguments.cpus,
        memory=arguments.memory,
        gpus=arguments.gpus,
        time=arguments.time,
        name=arguments.name,
        priority=arguments.priority,
        retries=arguments.retries,
        after=[job_id for listed in arguments.after for job_id in listed.split(",")],
        hold=arguments.hold,
        rerun=not arguments.no_rerun,
        output=arguments.output,
        error=arguments.error,
        log=arguments.log,
        engine=arguments.engine,
        partition=arguments.partition,
        account=arguments.account,
        engine_options=arguments.engine_option,
        checkpoint_files=arguments.checkpoint_file,
        checkpoint_outputs=arguments.checkpoint_output,
        transparent=arguments.transparent,
        **{f"checkpoint_{name}": getattr(arguments, f"checkpoint_{name}") for name in _CHECKPOINT_OPTIONS},
    )
    if arguments.wait:
        from .attend import attend

        return attend(yard, cluster, bool(arguments.checkpoint_file or arguments.checkpoint_output))
    if not arguments.dry_run:
        print(cluster)
    return 0


COMMANDS = {
    "run": Command(
        "[OPTIONS] -- COMMAND...",
        "Queues a command, to run in this directory with this environment and no shell\n"
        "between, and prints its id. File names may contain $(Cluster) and $(Process).",
        [
            "jobyard run --wait -- python train.py",
            "jobyard run --gpus 1 --memory 16GB --time 12h -- python train.py --epochs 90",
            "jobyard run --count 100 --output 'out.$(Process)' -- sh -c './sim $JOBYARD_PROC'",
            "jobyard run --after 7 -- python plot.py",
            "jobyard run --checkpoint-file model.pt --checkpoint-output loss.csv -- python train.py",
        ],
        _add_arguments,
        _run,
        _parse,
    )
}
