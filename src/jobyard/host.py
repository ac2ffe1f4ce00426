"""The user, the processor and files, by the names that ads give them."""

import os
import pwd


def user_name() -> str:
    return name_of(os.getuid())


def name_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:  # a container may run under an id that has no account
        return str(uid)


def architecture() -> str:
    machine = os.uname().machine
    return {"x86_64": "X86_64", "arm64": "aarch64"}.get(machine, machine)


def as_native(text: str) -> str:
    """A path in an ad or a file stands for its UTF-8 bytes, whatever the locale."""
    return os.fsdecode(text.encode("utf-8", "surrogateescape"))
