"""Writes events as HTCondor's user logs have them."""

from jobyard.model.events import Event

from . import text


def render(cluster: int, proc: int, event: Event, form: str) -> bytes:
    return text.render(cluster, proc, event)
