"""File transfer and containers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from jobyard.model.remaps import remap_pairs, with_targets
from jobyard.runner.sandbox.names import scheme_of
from jobyard.submit.batch import Batch
from jobyard.submit.columns import Column, compact, each, listed
from jobyard.submit.messages import MistakeError, shown
from jobyard.submit.rules.paths import REGISTRY_SCHEMES, mapped, warn_of_missing
from jobyard.submit.rules.site_images import with_site_images
from jobyard.submit.values import unquoted

_FETCHED_SCHEMES = ("http", "https", "file")
_SHARED_IMAGES = "/cvmfs"


def set_mode(batch: Batch) -> None:
    lists = [_is_set(batch.text(name)) for name in ("transfer_input_files", "transfer_output_files")]
    batch.derive(_mode, batch.value("should_transfer_files"), batch.value("when_to_transfer_output"), *lists)


def _is_set(texts: Column[str | None]) -> Column[bool]:
    return compact(list(map(bool, texts))) if isinstance(texts, list) else bool(texts)


def _mode(should: str | None, when: str | None, inputs: bool, outputs: bool) -> dict[str, Any]:
    if should == "NO":
        if inputs or outputs:
            name = "transfer_input_files" if inputs else "transfer_output_files"
            cause = "files are listed for transfer, but should_transfer_files is NO"
            raise MistakeError(cause, "remove the list, or set should_transfer_files = YES", name)
        if when not in (None, "NEVER"):
            cause = f"{when} contradicts should_transfer_files = NO"
            raise MistakeError(cause, "remove one of the two", "when_to_transfer_output")
        return {"ShouldTransferFiles": "NO"}
    if when == "NEVER" or (should, when) == ("IF_NEEDED", "ON_EXIT_OR_EVICT"):
        needed = "NO" if when == "NEVER" else "YES"
        cause = f"{when} needs should_transfer_files = {needed}"
        raise MistakeError(cause, "set that, or use ON_EXIT", "when_to_transfer_output")
    default = "YES" if when == "ON_EXIT_OR_EVICT" else "IF_NEEDED"
    return {"ShouldTransferFiles": should or default, "WhenToTransferOutput": when or "ON_EXIT"}


def set_container(batch: Batch) -> None:
    image, docker = (mapped(batch, batch.value(name)) for name in ("container_image", "docker_image"))
    settings = batch.attributes.get("TransferContainer"), batch.attributes["ShouldTransferFiles"]
    batch.derive(_container, batch.value("universe"), with_site_images(batch, image), docker, *settings)
    if image is not None:
        _check_sources(
            batch, "container_image", image, lambda one: [one], _FETCHED_SCHEMES + REGISTRY_SCHEMES
        )


def _container(
    universe: str | None, image: str | None, docker: str | None, transfer: bool | None, should: str
) -> dict[str, Any]:
    if image and (docker or universe == "docker"):
        other = "docker_image" if docker else "universe = docker"
        raise MistakeError(f"it cannot be used with {other}", "remove one of the two", "container_image")
    if docker:
        wants = ["WantDocker"] if universe == "docker" else ["WantContainer", "WantDockerImage"]
        return {"DockerImage": docker} | dict.fromkeys(wants, True)
    if not image:
        if universe in ("docker", "container"):
            raise MistakeError(
                f"a {universe} job needs an image", f"add `{universe}_image = ...`", "universe"
            )
        return {}
    scheme = scheme_of(image)
    kind = "DockerImage" if scheme == "docker" else "SIF" if image.endswith(".sif") else "SandboxImage"
    attributes: dict[str, Any] = {"WantContainer": True, f"Want{kind}": True, "ContainerImage": image}
    if scheme in REGISTRY_SCHEMES:
        return attributes | {"ContainerImageSource": scheme}
    if transfer is False or should == "NO" or image.startswith(_SHARED_IMAGES):
        return attributes | {"ContainerImageSource": "local"}
    # The image joins the inputs, so it is known by its name in the sandbox. "cedar" is a plain copy.
    return attributes | {
        "ContainerImage": image.rstrip("/").rpartition("/")[2],
        "ContainerImageFullPath": image,
        "ContainerImageSource": scheme or "cedar",
    }


def set_inputs(batch: Batch) -> None:
    map_location = batch.context.site.map_location
    inputs: Any = batch.value("transfer_input_files")
    if inputs is not None:
        inputs = each(lambda names: ",".join(map(map_location, names.split(","))) if names else None, inputs)
        _check_sources(
            batch, "transfer_input_files", inputs, lambda names: names.split(","), _FETCHED_SCHEMES
        )
    if (image := batch.attributes.get("ContainerImageFullPath")) is not None:
        inputs = each(lambda *names: ",".join(filter(None, names)) or None, inputs, image)
    batch.attributes["TransferInput"] = inputs


def _check_sources(
    batch: Batch,
    name: str,
    texts: Column[str | None],
    split: Callable[[str], list[str]],
    schemes: tuple[str, ...],
) -> None:
    if "://" not in "".join(filter(None, listed(texts))):
        warn_of_missing(batch, name, "file", texts, split)
        return
    warn_of_missing(batch, name, "file", texts, lambda text: map(_local_path, split(text)))
    _warn_of_schemes(batch, name, (url for text in listed(texts) if text for url in split(text)), schemes)


def _local_path(location: str) -> str:
    if not location.startswith("file:///"):
        return location
    from urllib.parse import unquote

    return unquote(location.removeprefix("file://"), errors="surrogateescape")


def _warn_of_schemes(batch: Batch, name: str, locations: Iterator[str], schemes: tuple[str, ...]) -> None:
    if batch.context.engine_kind == "htcondor":  # the pool has plugins of its own
        return
    seen = {None, *schemes}
    for location in locations:
        if (scheme := scheme_of(location)) not in seen:
            seen.add(scheme)
            cause = (
                f"{batch.written(name)}: {scheme}:// URLs such as {shown(location)} cannot be reached here"
            )
            batch.warn(name, cause, "map them to a local directory in config.toml")


def set_remaps(batch: Batch) -> None:
    name = "transfer_output_remaps"
    if not batch.has(name):
        return
    remaps = batch.value(name, partial(_mapped_remaps, batch.context.site.map_location))
    batch.attributes["TransferOutputRemaps"] = remaps
    targets = (target for text in dict.fromkeys(listed(remaps)) for _, target in remap_pairs(text or ""))
    _warn_of_schemes(batch, name, targets, ("file",))


def _mapped_remaps(map_location: Callable[[str], str], text: str) -> str:
    try:
        remap_pairs(text := unquoted(text))
    except ValueError as error:
        advice = 'write it like "result.txt = out/result.txt; plots = out/plots"'
        raise MistakeError(f"{shown(str(error))} is not NAME = NEW_NAME", advice) from None
    return with_targets(text, map_location)
