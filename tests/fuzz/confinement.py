"""Keeps what a fuzzed file asks for from happening: it starts no program, and sees only scratch files.

A refusal is a PermissionError, which the parsers must report like any other.
"""

import contextlib
import errno
import os
import pwd
import sys

_OPENING = {"open", "os.listdir", "os.scandir"}
_NEVER = ("subprocess.", "socket.", "os.")

_scratch = None


def _audit(event, arguments):
    if _scratch is None or (event != "open" and not event.startswith(_NEVER)):
        return
    # A parser imports some modules only when it first needs them.
    if sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
        return
    if event in _OPENING and (isinstance(arguments[0], int) or _is_scratch(arguments[0] or ".")):
        return
    raise PermissionError(errno.EACCES, "refused by the fuzzer")


def _is_scratch(path):
    """The scratch folder has no links, so a path's text says where it leads."""
    return os.path.join(os.path.abspath(os.fsdecode(path)), "").startswith(_scratch)


def _rerooted(look):
    """Looking at a file raises no audit event. With this, /bin/sh is the scratch folder's bin/sh."""

    def look_in_scratch(path, *arguments, **options):
        if not isinstance(path, int) and not _is_scratch(path):
            path = _scratch + os.path.abspath(os.fsdecode(path))
        return look(path, *arguments, **options)

    return look_in_scratch


def _no_account(name):
    raise KeyError(name)


_STAND_INS = [
    *((os, name, _rerooted(getattr(os, name))) for name in ("stat", "lstat", "access", "readlink")),
    (pwd, "getpwnam", _no_account),  # userHome() would ask the site's directory service
]
sys.addaudithook(_audit)


@contextlib.contextmanager
def confined(scratch):
    global _scratch
    originals = [(module, name, getattr(module, name)) for module, name, _ in _STAND_INS]
    _scratch = os.path.join(scratch, "")
    try:
        for stand_in in _STAND_INS:
            setattr(*stand_in)
        yield
    finally:
        _scratch = None
        for original in originals:
            setattr(*original)
