"""The user and the processor, by the names that ads give them."""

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
