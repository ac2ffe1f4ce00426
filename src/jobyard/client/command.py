"""Describes a command as the ad of a job."""

from __future__ import annotations

import os
import re

from jobyard.errors import InputError
from jobyard.host import as_native
from jobyard.model.quoting import join_environment
from jobyard.units import parse_duration, parse_megabytes
from jobyard.words import join_words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    Text = str | bytes | os.PathLike[str]

FILE_ATTRIBUTES = ("Out", "Err", "UserLog")
TEMPLATE_ATTRIBUTES = (*FILE_ATTRIBUTES, "TransferCheckpoint", "CheckpointOutputs", "CheckpointDestination")

_LONGEST_WORD = 128 * 1024 - 1  # Linux refuses a longer argument or variable
_ID_MACROS = {"cluster": "cluster", "clusterid": "cluster", "process": "proc", "procid": "proc"}


def as_text(value: Text) -> str:
    """The bytes that the system would be given, as UTF-8 with escapes for the rest, whatever the locale."""
    try:
        return os.fsencode(value).decode("utf-8", "surrogateescape")
    except UnicodeEncodeError as error:
        raise InputError(f"{value!r:.80} cannot be passed to a program: {error.reason}") from None
    except TypeError:
        raise InputError(f"{value!r:.80} is neither text nor a path\n  pass it through str()") from None


def working_directory(cwd: Text | None) -> str:
    try:
        return os.path.abspath(os.fsdecode(cwd or "."))
    except FileNotFoundError:
        raise InputError("the current directory has been deleted\n  cd to one that exists") from None


def command_ad(
    command: Sequence[Text], directory: str, environment: Mapping[str, str], complain: Callable[[str], None]
) -> dict[str, Any]:
    """`complain` is told of a program that is not there, which an earlier job may be about to make."""
    if isinstance(command, (str, bytes)):
        raise InputError(
            'a command is a list of words, such as ["python", "train.py"] or ["sh", "-c", "a | b"]'
        )
    if not command or not os.fspath(command[0]):
        raise InputError("there is no command to run\n  for example: jobyard run -- python train.py")
    if not os.path.isdir(directory):
        raise InputError(f"the directory {directory} does not exist")
    words = [as_text(word) for word in command]
    variables = {as_text(name): as_text(value) for name, value in environment.items() if name}
    if any("=" in name for name in variables):
        raise InputError("the name of an environment variable cannot contain =")
    for word in (*words, *(f"{name}={value}" for name, value in variables.items())):
        if len(word) > _LONGEST_WORD // 4 and len(word.encode("utf-8", "surrogateescape")) > _LONGEST_WORD:
            raise InputError(f"an argument or variable may be at most 128 KB, and {word[:40]!r}... is longer")
    return {
        "Cmd": as_text(_find_program(os.fsdecode(command[0]), directory, environment, complain)),
        "Argv0": words[0],
        "Arguments": join_words(words[1:]),
        "Environment": join_environment(variables),
        "ExactEnvironment": True,
        "Iwd": as_text(directory),
        "JobUmask": current_umask(),
    }


def current_umask() -> int:
    try:  # asking with os.umask would change it for an instant, under other threads' feet
        with open("/proc/self/status", "rb") as status:
            return int(status.read().partition(b"\nUmask:")[2].split()[0], 8)
    except (OSError, IndexError):
        umask = os.umask(0o077)
        os.umask(umask)
        return umask


def _find_program(
    name: str, directory: str, environment: Mapping[str, str], complain: Callable[[str], None]
) -> str:
    local = os.path.join(directory, name.removeprefix("./"))
    if "/" in name:
        if not os.path.exists(local):
            complain(f"there is no program {name}\n  looked for {local}")
        elif os.path.isdir(local):
            raise InputError(f"{name} is a directory, not a program")
        elif not os.access(local, os.X_OK):
            complain(f"{name} is not executable\n  run chmod +x on it, or name its interpreter first")
        return local
    for folder in environment.get("PATH", os.defpath).split(":"):
        path = os.path.join(directory, folder, name)
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return path
    hint = "give its full path, or activate the environment that has it"
    if os.path.isfile(local):
        hint = f"for the file in this directory, write ./{name}"
    elif not set(name).isdisjoint(" |;&>$="):
        hint = "no shell runs the command; for pipes, redirections and the like, use: -- sh -c '...'"
    raise InputError(f"the command {name!r} is not found on PATH\n  {hint}")


def resource_attributes(
    cpus: int, memory: int | str | None, gpus: float, time: float | str | None, priority: int, retries: int
) -> dict[str, Any]:
    _check_whole("cpus", cpus, 1)
    _check_whole("retries", retries, 0)
    _check_whole("priority", priority, -(10**9))
    if not 0 <= gpus <= 10**6 or (gpus > 1 and gpus != int(gpus)):
        raise InputError(f"gpus must be a whole number, or a share of one card such as 0.25, not {gpus}")
    ad: dict[str, Any] = {"RequestCpus": cpus, "JobPrio": priority}
    if gpus:
        ad["RequestGPUs"] = int(gpus) if gpus >= 1 else gpus
    if retries:
        ad["JobMaxRetries"] = retries
    for option, name, value, parse in (
        ("memory", "RequestMemory", memory, parse_megabytes),
        ("time", "AllowedExecuteDuration", time, parse_duration),
    ):
        if value is not None:
            try:
                ad[name] = parse(str(value))
            except ValueError as error:
                raise InputError(f"{option}: {error}") from None
            if not 0 < ad[name] <= 10**12:
                size = "is too large" if ad[name] else "must be more than 0"
                raise InputError(f"{option} {size}\n  for no limit, leave it out")
    return ad


def cluster_attributes(partition: str | None, account: str | None, options: Sequence[str]) -> dict[str, Any]:
    ad = {"BatchQueue": partition, "BatchProject": account}
    if options:
        import shlex

        ad["BatchExtraSubmitArgs"] = options if isinstance(options, str) else shlex.join(options)
    return {name: as_text(value) for name, value in ad.items() if value}


def visible_cards(environment: Mapping[str, str]) -> dict[str, Any]:
    """Keeps a GPU job to the cards in the user's CUDA_VISIBLE_DEVICES. A job's own are only its share."""
    listed = environment.get("CUDA_VISIBLE_DEVICES", "").replace(" ", "")
    if "JOBYARD_TAG" in environment or not re.fullmatch(
        r"(?:\d+|(?:GPU|MIG)-[\w/-]+)(?:,[\w/-]+)*", listed, re.ASCII
    ):
        return {}
    tests = [f'stringListMember(Index ?: Id, "{listed}")']
    tests += (f'regexp("^{card}", DeviceUuid ?: Id)' for card in listed.split(",") if card.startswith("GPU-"))
    return {"RequireGPUs": {"expr": " || ".join(tests)}}


def _check_whole(name: str, value: int, least: int) -> None:
    if type(value) is not int or not least <= value <= 10**9:
        raise InputError(f"{name} must be a whole number from {least:,} to {10**9:,}, not {value!r}")


def file_template(path: str) -> str | None:
    """For `str.format`, with `cluster` and `proc`. None if the name has no macro."""
    first, *rest = path.replace("{", "{{").replace("}", "}}").split("$(")
    template, found = first, False
    for part in rest:
        macro, closed, tail = part.partition(")")
        field = closed and _ID_MACROS.get(macro.lower())
        template += f"{{{field}}}{tail}" if field else "$(" + part
        found = found or bool(field)
    return template if found else None


def file_warnings(ad: dict[str, Any], count: int) -> list[str]:
    warnings = {}
    for name in FILE_ATTRIBUTES:
        path = ad.get(name, os.devnull)
        if (
            path in ("/dev/stdout", "/dev/stderr", "/dev/tty")
            or path.startswith(("/dev/fd/", "/proc/self/"))
            or path.endswith("/-")
        ):
            raise InputError(
                f"a queued job cannot write to {path}\n  to see its output, use --wait or `jobyard logs`"
            )
        if path == os.devnull:
            continue
        if os.path.isdir(as_native(path)):
            raise InputError(f"{path} is a directory\n  name a file in it")
        folder = os.path.dirname(path)
        if file_template(folder) is None and not os.path.isdir(as_native(folder)):
            warnings[folder] = (
                f"the directory {folder} does not exist\n  the job is held if that is still so at its start"
            )
        if name != "UserLog" and count > 1 and "{proc}" not in (file_template(path) or ""):
            warnings[path] = (
                f"all {count:,} jobs overwrite {path}\n  put $(Process) in the name, in single quotes"
            )
    return list(warnings.values())
