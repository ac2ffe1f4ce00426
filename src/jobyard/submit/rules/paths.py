"""The initial directory, the three streams and the log, and the warnings for what is missing."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from jobyard.runner.sandbox.names import scheme_of
from jobyard.submit.batch import Batch
from jobyard.submit.columns import Column, compact, each, filled, listed, rows
from jobyard.submit.messages import MistakeError, shown
from jobyard.submit.shell_habits import shell_advice

NULL = "/dev/null"
REGISTRY_SCHEMES = ("docker", "oras", "library")  # the container runtime pulls these itself
_STREAMS = (("input", "In"), ("output", "Out"), ("error", "Err"))
_ADVICE = "create it, or have an earlier job do so: a job is held if it is still missing at the start"


def absolute(directory: str, path: str) -> str:
    """Like HTCondor, this keeps `.` and `..`, which only the file system can resolve."""
    path = path if path.startswith("/") else f"{directory}/{path}"
    return re.sub("//+", "/", path) if "//" in path else path


def is_checkable(path: str) -> bool:
    """`$$(...)` is filled in only when the job has a machine."""
    return "$$(" not in path


def mapped(batch: Batch, locations: Column[str | None]) -> Column[str | None]:
    map_location = batch.context.site.map_location
    if isinstance(locations, list) and all(locations):
        return each(map_location, locations)
    return each(lambda location: location and map_location(location), locations)


def set_initial_directory(batch: Batch) -> None:
    cwd = batch.context.site.cwd
    given = mapped(batch, batch.text("initialdir"))
    directories = compact(each(lambda path: absolute(cwd, path) if path else cwd, given))
    batch.attributes["Iwd"] = directories
    if given is not None:
        paths = [f"{path}/" for path in dict.fromkeys(listed(directories)) if is_checkable(path)]
        missing = batch.disk.missing(paths, per_job=len(paths) > 1)
        _warn(batch, "initialdir", "directory", missing)


def set_streams(batch: Batch) -> None:
    for name, attribute in _STREAMS:
        paths = mapped(batch, batch.text(name))
        if not all(listed(paths)):
            paths = filled(paths, NULL)
        batch.attributes[attribute] = paths
        unused = compact(each(NULL.__eq__, paths)) if NULL in listed(paths) else False
        flags = batch.value(f"transfer_{name}"), batch.value(f"stream_{name}")
        batch.derive(partial(_stream_flags, attribute), unused, *flags)
        if unused is True:
            continue
        _refuse_directory(batch, name, paths)
        if name == "input":
            warn_of_missing(batch, name, "file", paths, lambda path: [path])
        else:
            _warn_of_missing_parents(batch, name, paths)


def _stream_flags(attribute: str, unused: bool, transfer: bool | None, stream: bool | None) -> dict[str, Any]:
    if unused or transfer is False:
        return {f"Transfer{attribute}": False}
    return {f"Stream{attribute}": bool(stream)}


def set_log(batch: Batch) -> None:
    if batch.has("log"):
        paths = mapped(batch, batch.text("log"))
        _refuse_directory(batch, "log", paths)
        logs = each(lambda iwd, path: path and absolute(iwd, path), batch.attributes["Iwd"], paths)
        batch.attributes["UserLog"] = logs
        _warn_of_missing_parents(batch, "log", paths)


def _refuse_directory(batch: Batch, name: str, paths: Column[str | None]) -> None:
    path = listed(paths)[0] or ""
    if path.endswith("/"):
        raise batch.error(name, MistakeError(f"{shown(path)} is a directory", "add a file name after the /"))
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        batch.warn(
            name, f"the quotes around {batch.written(name)} become part of the file's name", "remove them"
        )


def _warn_of_missing_parents(batch: Batch, name: str, files: Column[str | None]) -> None:
    """For files that the job will write."""
    parents: Any
    if isinstance(files, list):
        if "/" not in "".join(filter(None, files)):
            return
        parents = compact([path[: path.rfind("/") + 1] if path else None for path in files])
    else:
        parents = files and files[: files.rfind("/") + 1]
    warn_of_missing(batch, name, "directory", parents, lambda path: [path])


def warn_of_missing(
    batch: Batch, name: str, noun: str, texts: Column[str | None], paths_in: Callable[[str], Iterable[str]]
) -> None:
    """One warning for all the paths in `texts` that do not exist. They are relative to each job's Iwd."""
    columns: list[Any] = [batch.attributes["Iwd"], texts]
    per_job = any(isinstance(column, list) for column in columns)
    paths = {
        path if path.startswith("/") else f"{iwd}/{path}": None
        for iwd, text in (dict.fromkeys(rows(columns)) if per_job else [columns])
        if text
        for path in paths_in(text)
        if "://" not in path or not scheme_of(path)
    }
    _warn(batch, name, noun, batch.disk.missing(filter(is_checkable, paths), per_job=per_job))


def _warn(batch: Batch, name: str, noun: str, missing: list[str]) -> None:
    if not missing:
        return
    first = absolute("", missing[0]).removeprefix(batch.context.site.cwd + "/").rstrip("/")
    others = (
        f", nor do {len(missing) - 1:,} more"
        if len(missing) > 2
        else ", nor does one more" * (len(missing) - 1)
    )
    advice = _ADVICE
    if habit := shell_advice(first):
        advice = habit
    elif "*" in first:
        advice = "list the files, or name their directory: * is not expanded here"
    elif "\\" in first:
        advice = "part the directories with / in place of \\"
    elif name == "transfer_input_files" and " " in first:
        advice = "put commas between the names, if these are several"
    batch.warn(name, f"{batch.written(name)}: the {noun} {shown(first)} does not exist{others}", advice)
