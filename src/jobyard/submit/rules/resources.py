"""Memory, disk and GPUs."""

from functools import partial
from typing import Any

from jobyard.submit import expressions, values
from jobyard.submit.batch import Batch
from jobyard.submit.columns import each
from jobyard.submit.messages import MistakeError, shown

_MEMORY = (
    "request_memory",
    "retry_request_memory",
    "retry_request_memory_increase",
    "retry_request_memory_max",
)
_EXCEEDED_SUBCODES = {"RequestMemory": 102, "RequestDisk": 104}
# Each limit's command, its attribute, and the test that it puts to a card's property.
_GPU_LIMITS = (
    ("gpus_minimum_capability", "GPUsMinCapability", "Capability", ">="),
    ("gpus_maximum_capability", "GPUsMaxCapability", "Capability", "<="),
    ("gpus_minimum_memory", "GPUsMinMemory", "GlobalMemoryMb", ">="),
    ("gpus_minimum_runtime", "GPUsMinRuntime", "MaxSupportedVersion", ">="),
)


def set_requests(batch: Batch) -> None:
    if batch.has(*_MEMORY):
        batch.derive(partial(_memory, batch), *map(batch.text, _MEMORY))
    if batch.has("request_disk", "retry_request_disk"):
        batch.derive(_disk, batch.text("request_disk"), batch.text("retry_request_disk"))
    bodies = [batch.attributes.get(f"TransformBody_{attribute}") for attribute in _EXCEEDED_SUBCODES]
    batch.attributes["TransformOnEvict"] = each(_growing, *bodies)


def _growing(*bodies: str | None) -> str | None:
    return " ".join(name for name, body in zip(_EXCEEDED_SUBCODES, bodies, strict=True) if body) or None


def _disk(request: str | None, retry: str | None) -> dict[str, Any]:
    if not request:
        return {}
    first, *later = values.disk_sizes(request)
    return {"RequestDisk": first} | _steps(
        "RequestDisk", later or list(values.disk_sizes(retry) if retry else ())
    )


def _memory(
    batch: Batch, request: str | None, retry: str | None, increase: str | None, most: str | None
) -> dict[str, Any]:
    first, *later = values.memory_sizes(request) if request else [None]
    given = [name for name, text in zip(_MEMORY[1:], (retry, increase, most), strict=True) if text]
    if first is None:
        for name in given:
            batch.warn(name, f"{name} has no effect without request_memory", "add request_memory")
        return {}
    if later or retry:
        winner = "request_memory" if later else "retry_request_memory"
        for name in set(given) - {winner}:
            batch.warn(
                name, f"{name} has no effect, because {winner} lists the sizes", "remove one of the two"
            )
        later = later or list(values.memory_sizes(retry or ""))
    elif increase:
        grown = _grown(increase)
        if most:
            limits = {"NextRequestMemory": grown, "MaxRequestMemory": values.megabytes(most)}
            step = "EVALSET RequestMemory MIN({NextRequestMemory, MaxRequestMemory})"
            return {"RequestMemory": first} | limits | _on_eviction("RequestMemory", step)
        later = [_once_grown(grown["expr"], first)]
    elif most:
        later = [values.megabytes(most)]
    if later and isinstance(first, int) and isinstance(later[0], int) and later[0] <= first:
        cause = f"{given[0]} does not raise the {first:,} MB of request_memory"
        batch.warn(given[0], cause, "give it a larger size")
    return {"RequestMemory": first} | _steps("RequestMemory", later)


def _grown(increase: str) -> dict[str, str]:
    value = values.megabytes(increase)
    if isinstance(value, int) and value > 0:
        return {"expr": f"RequestMemory + {value}"}
    if isinstance(value, dict) and "requestmemory" in expressions.references(increase):
        return value
    advice = "write a size to add, like 1GB, or the next request, like RequestMemory * 2"
    raise MistakeError(
        f"{shown(increase)} does not raise the request", advice, "retry_request_memory_increase"
    )


def _once_grown(expression: str, first: Any) -> int:
    value = expressions.evaluate(expression, RequestMemory=first)
    if not isinstance(value, int | float) or not 0 < value < 2**62:
        cause = "the next request cannot be worked out at submit"
        raise MistakeError(cause, "add retry_request_memory_max", "retry_request_memory_increase")
    return int(value)


def _steps(attribute: str, later: list[Any]) -> dict[str, Any]:
    """HTCondor leaves a single size out of `Retry...`. Here it is listed, so one attribute tells all."""
    sizes = [size["expr"] if isinstance(size, dict) else str(size) for size in later if size is not None]
    if not sizes:
        return {}
    listing, index = f"Retry{attribute}", f"Retry{attribute}Index"
    if len(sizes) == 1:
        steps = [f"{'EVALSET' if isinstance(later[0], dict) else 'SET'} {attribute} {sizes[0]}"]
    else:
        steps = [
            f"EVALSET {attribute} {listing}[{index}?:0]",
            f"EVALSET {index} MIN({{size({listing})-1, ({index}?:0)+1}})",
        ]
    return {listing: {"expr": "{ " + ",".join(sizes) + " }"}} | _on_eviction(attribute, *steps)


def _on_eviction(attribute: str, *steps: str) -> dict[str, Any]:
    """The same growth as the small program that HTCondor's schedd runs."""
    codes = "(VacateReasonCode==21 || VacateReasonCode == 34)"
    when = f"REQUIREMENTS {codes} && VacateReasonSubCode == {_EXCEEDED_SUBCODES[attribute]}"
    return {f"TransformBody_{attribute}": "\x1e".join([when, *steps])}


def set_gpu_needs(batch: Batch) -> None:
    names = ["require_gpus", *(name for name, *_ in _GPU_LIMITS)]
    if not batch.has(*names):
        return
    if batch.has("request_gpus") or "my.requestgpus" in batch.keys:
        for name, attribute, *_ in _GPU_LIMITS:
            batch.attributes[attribute] = batch.value(name)
        batch.derive(_gpu_requirement, *map(batch.text, names))
        return
    for name in filter(batch.has, names):
        batch.warn(
            name, f"{batch.written(name)} has no effect without request_gpus", "add `request_gpus = 1`"
        )


def _gpu_requirement(required: str | None, *limits: str | None) -> dict[str, Any]:
    # As in HTCondor, a property that require_gpus already tests is left to it.
    tested = expressions.references(required) if required else frozenset()
    clauses = [
        f"{card_property} {comparison} {attribute}"
        for (_, attribute, card_property, comparison), limit in zip(_GPU_LIMITS, limits, strict=True)
        if limit and card_property.lower() not in tested
    ]
    if not clauses:
        return {"RequireGPUs": required and expressions.to_value(required)}
    own = [expressions.operand(required, "&&")] if required else []
    return {"RequireGPUs": {"expr": " && ".join([*own, *clauses])}}
