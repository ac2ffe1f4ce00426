"""`jobyard compat install`."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import shutil
import sys
import tempfile

import jobyard
from jobyard.drivers.commands import LOOK_ALIKE_MARK, is_look_alike
from jobyard.errors import InputError

from .parsing import Command, Parser
from .terminal import note, safe

NAMES = [
    f"condor_{verb}"
    for verb in ("submit", "submit_dag", "q", "rm", "hold", "release", "history", "status", "wait", "version")
]

_BOOTSTRAP = (
    "import sys; sys.path.append(sys.argv[1]); from jobyard.compat.main import main; "
    "sys.exit(main(sys.argv[2], sys.argv[3:]))"
)


def _launcher(name: str) -> bytes:
    """A shell script, because a `#!` line cannot hold a path that is long or has spaces."""
    # dash drops exported functions, which `getenv` is to pass on. With -p, bash runs no BASH_ENV file.
    shell = "/bin/bash -p" if os.path.exists("/bin/bash") else "/bin/sh"
    package_parent = os.path.dirname(os.path.dirname(os.path.abspath(jobyard.__file__)))
    command = shlex.join([sys.executable, "-P", "-c", _BOOTSTRAP, package_parent, name])
    return os.fsencode(f'#!{shell}\n{LOOK_ALIKE_MARK}\nexec {command} "$@"\n')


def _is_ours(path: str) -> bool:
    return not os.path.islink(path) and os.path.isfile(path) and is_look_alike(path)


def _write_all(directory: str) -> None:
    """Everything that needs room on the disk is done before the first name changes."""
    os.makedirs(directory, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".jobyard-", dir=directory) as staging:
        for name in NAMES:
            with open(os.open(f"{staging}/{name}", os.O_WRONLY | os.O_CREAT, 0o777), "wb") as file:
                file.write(_launcher(name))
        added = [name for name in NAMES if not os.path.lexists(f"{directory}/{name}")]
        try:
            for name in NAMES:
                os.replace(f"{staging}/{name}", f"{directory}/{name}")
        except BaseException:
            for name in added:
                with contextlib.suppress(OSError):
                    os.unlink(f"{directory}/{name}")
            raise


def _install(arguments: argparse.Namespace) -> int:
    if not arguments.directory:
        raise InputError("the directory's name is empty")
    directory = os.path.abspath(arguments.directory)
    paths = {name: os.path.join(directory, name) for name in NAMES}
    if foreign := [name for name, path in paths.items() if os.path.lexists(path) and not _is_ours(path)]:
        raise InputError(
            f"{directory} already has {', '.join(foreign)}, which jobyard did not write\n"
            "  choose another directory; nothing was changed"
        )
    try:
        _write_all(directory)
    except OSError as error:
        raise InputError(
            f"cannot write to {directory}: {error.strerror}\n  choose another directory"
        ) from None
    print("\n".join(map(safe, paths.values())))
    found = shutil.which(NAMES[0])
    if not (found and os.path.samefile(found, paths[NAMES[0]])):
        note(f'To use them:\n  export PATH={shlex.quote(directory)}:"$PATH"')
    return 0


def _add_arguments(parser: Parser) -> None:
    parser.add_argument("action", choices=["install"], help="write the commands")
    parser.add_argument("directory", metavar="DIR", help="where they go; it is made if need be")


COMMANDS = {
    "compat": Command(
        "install DIR",
        "Writes condor_submit, condor_q and other commands that take HTCondor's flags and act on the yard.\n"
        "It replaces no file but its own.",
        ['jobyard compat install ~/condor-bin && export PATH=~/condor-bin:"$PATH"'],
        _add_arguments,
        _install,
    )
}
