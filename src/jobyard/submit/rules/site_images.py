"""`+SingularityImage` and its like, with which a pool's own configuration starts a container."""

from typing import Any

from jobyard.runner.sandbox.names import scheme_of
from jobyard.submit import expressions
from jobyard.submit.batch import Batch
from jobyard.submit.columns import Column, compact, each, listed
from jobyard.submit.rules.paths import absolute, is_checkable, mapped

_KEYS = ("my.singularityimage", "my.apptainerimage")


def with_site_images(batch: Batch, images: Column[str | None]) -> Column[str | None]:
    """`images`, with the site attribute's for each job that has none, if it is on this machine."""
    for key in _KEYS:
        if key in batch.keys:
            images = _with_site_image(batch, key, images)
    if "my.docker_image" in batch.keys:
        _warn(batch, "my.docker_image", "use docker_image to run the job in the image")
    return images


def _with_site_image(batch: Batch, key: str, images: Column[str | None]) -> Column[str | None]:
    wanted, iwd = mapped(batch, batch.value(key, _string)), batch.attributes["Iwd"]
    per_job = isinstance(wanted, list) or isinstance(iwd, list)

    def choose(image: str | None, docker: str | None, path: str | None, directory: str) -> str | None:
        if image or docker or path is None:
            return image
        is_local = path and not scheme_of(path) and is_checkable(path)
        if is_local and not batch.disk.missing([absolute(directory, path)], per_job=per_job):
            return path
        return ""

    chosen: Any = each(choose, images, batch.text("docker_image"), wanted, iwd)
    if "" in listed(chosen):
        advice = "map it to an image on this machine under [locations] in config.toml, or use container_image"
        _warn(batch, key, advice)
    return compact(each(lambda image: image or None, chosen))


def _string(text: str) -> str:
    """Empty for an expression, whose value is not known at submit."""
    value = expressions.custom_value(text)
    return value if isinstance(value, str) else ""


def _warn(batch: Batch, key: str, advice: str) -> None:
    batch.warn(key, f"{batch.written(key)} is stored, but starts no container here", advice)
