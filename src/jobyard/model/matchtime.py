"""`$$(Name)`, `$$(Name:default)` and `$$([expression])`: values known only once a job has a machine."""

from __future__ import annotations

import re

from jobyard.classad import ERROR, UNDEFINED, ClassAd, ClassAdSyntaxError, evaluate, format_value, parse

from .job import Job
from .machine import Machine, Shape

_FILLED_IN = (
    "Cmd",
    "Args",
    "Arguments",
    "Environment",
    "In",
    "Out",
    "Err",
    "TransferInput",
    "TransferOutputRemaps",
)
_MACRO = re.compile(r"\$\$\((?:\[(.*?)\]|(\w+)(?::([^)]*))?)\)")


def template_of(name: str) -> str:
    """The attribute that keeps the text as it was written, for the next attempt."""
    return f"MatchTemplate{name}"


def fill_in(job: Job, machine: Machine, shape: Shape, now: float) -> None:
    """Raises ValueError for one that has no value."""
    if job.get("ExactEnvironment"):  # a command from `run`, whose text is never interpreted
        return
    for name in _FILLED_IN:
        text = job.get(template_of(name)) or job.get(name)
        if type(text) is str and "$$(" in text:
            slot = {"Cpus": shape.cpus, "Memory": shape.megabytes or machine.megabytes, "DollarDollar": "$$"}
            job.attrs[template_of(name)] = text
            job.attrs[name] = _filled(text, job.policy_ad(), ClassAd(slot, machine.ad), now)


def _filled(text: str, job: ClassAd, slot: ClassAd, now: float) -> str:
    def value_of(macro: re.Match[str]) -> str:
        expression, name, default = macro.groups()
        try:
            value = slot.evaluate(name, job, now) if name else evaluate(parse(expression), job, slot, now)
        except ClassAdSyntaxError:
            value = ERROR
        if value is not UNDEFINED and value is not ERROR:
            return value if isinstance(value, str) else format_value(value)
        if default is None:
            raise ValueError(f"{macro[0]} is {format_value(value)} on this machine")
        return default

    return _MACRO.sub(value_of, text)
