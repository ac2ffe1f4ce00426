"""What the file names for itself: `request_<resource>`, `+Name` and `MY.Name`."""

from typing import Any

from jobyard.errors import InputError
from jobyard.submit import expressions
from jobyard.submit.batch import Batch
from jobyard.submit.columns import filled, listed
from jobyard.submit.commands import BY_SPELLING, suggest_command
from jobyard.submit.definitions import CUSTOM_PREFIX
from jobyard.submit.messages import MistakeError, closest

_REQUEST_PREFIX = "request_"
# HTCondor makes no resource of these either. They are reported with the other unused lines.
_NEVER_RESOURCES = frozenset({"cpu", "gpu", "gpu_memory", "gpus_memory"})
_MISTAKEN_RESOURCES = ("cpus", "gpus", "memory", "disk", "mem", "ram", "cores")


def set_custom_resources(batch: Batch) -> None:
    for key in batch.keys:
        resource = key.removeprefix(_REQUEST_PREFIX)
        if (
            key != resource
            and key not in BY_SPELLING
            and len(resource) > 1
            and resource not in _NEVER_RESOURCES
        ):
            _set_resource(batch, key, batch.written(key)[len(_REQUEST_PREFIX) :])


def _set_resource(batch: Batch, key: str, resource: str) -> None:
    meant = suggest_command(key) if closest(resource, _MISTAKEN_RESOURCES) else None
    cause = f"{batch.written(key)} is not a submit command, so it asks for a resource called {resource}"
    if meant and batch.text(key) is not None:
        batch.warn(key, cause, f"did you mean {meant}?")

    def convert(text: str) -> Any:
        try:
            return expressions.to_value(text)
        except MistakeError:
            if meant:
                raise batch.place(key).error(cause, f"did you mean {meant}?") from None
            raise

    batch.attributes[f"Request{resource}"] = batch.value(key, convert)


def set_custom_attributes(batch: Batch) -> None:
    if keys := [key for key in batch.keys if key.startswith(CUSTOM_PREFIX)]:
        in_use = {name.lower(): name for name in batch.attributes}
        for key in keys:
            written = batch.written(key)
            own = written[1:] if written.startswith("+") else written[len(CUSTOM_PREFIX) :]
            _set_attribute(batch, key, in_use.get(own.lower(), own))


def _set_attribute(batch: Batch, key: str, name: str) -> None:
    # Imported here because it brings in the ClassAd package.
    from jobyard.model.attributes import RECORDED, check_values, holds_text, spelling_of

    written = batch.written(key)
    column: Any = batch.value(key, expressions.custom_value)
    try:
        name = spelling_of(name)
        # MemoryUsage is a starting value, for a request_memory that grows with what is measured.
        if name in RECORDED and name != "MemoryUsage":
            batch.warn(key, f"{written} has no effect: the yard sets {name} itself", "remove it")
            return
        if not holds_text(name):
            column = filled(column, {"expr": "undefined"})
        elif column is None:
            return
        check_values(name, listed(column))
    except InputError as error:
        cause, _, advice = str(error).partition("\n")
        mistake = MistakeError(cause, advice.strip() or "correct the value; a string goes in double quotes")
        raise batch.error(key, mistake) from None
    batch.attributes[name] = column
    if name in ("Args", "Arguments"):  # a job has only one of the two
        batch.attributes["Args" if name == "Arguments" else "Arguments"] = None
