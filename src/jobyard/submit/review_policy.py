"""Warns of policy expressions that read an attribute which never gets a value."""

import re

from jobyard.submit import expressions
from jobyard.submit.batch import Batch
from jobyard.submit.columns import listed
from jobyard.submit.messages import MAX_WARNINGS, closest

_POLICY_COMMANDS = ("periodic_", "on_exit_", "retry_until")
_POLICY_ATTRIBUTE = re.compile(
    r"my\.(?:periodic|onexit)(?:hold|holdreason|holdsubcode|release|remove|vacate)"
)
_CONSTANT = re.compile(r'"[^"\\]*"|\b[0-9]+')


def review_policy(batch: Batch) -> None:
    commands = [name for name in batch.commands if name.startswith(_POLICY_COMMANDS)]
    for name in (*commands, *filter(_POLICY_ATTRIBUTE.fullmatch, batch.keys)):
        # A sweep's expressions mostly differ in a constant, so one of each shape is parsed.
        shapes = {_CONSTANT.sub("0", text): text for text in dict.fromkeys(listed(batch.text(name))) if text}
        texts = [text for shape, text in shapes.items() if shape.lower() not in ("0", "true", "false")]
        if texts:
            _review_names(batch, name, texts[:MAX_WARNINGS])


def _review_names(batch: Batch, name: str, texts: list[str]) -> None:
    # Imported here because they bring in the ClassAd package.
    from jobyard.model.attributes import KNOWN
    from jobyard.model.job import ASSUMED_BY_POLICY

    known = {one.lower(): one for one in (*batch.attributes, *KNOWN, *ASSUMED_BY_POLICY, "CurrentTime")}
    read = {one: optional for text in texts for one, optional in expressions.job_attributes(text).items()}
    written = batch.written(name)
    if "periodic" in name and "diskusage" in map(str.lower, read):
        cause = f"{written} reads DiskUsage, which is not measured here and so never grows"
        batch.warn(name, cause, "remove that test, unless HTCondor runs this file too")
    for attribute in [one for one in read if one.lower() not in known][:MAX_WARNINGS]:
        cause = f"{written} reads {attribute}, which nothing sets"
        if guess := closest(attribute, known):
            batch.warn(name, cause, f"did you mean {known[guess]}?")
        elif attribute.lower() in batch.keys and attribute.lower() not in batch.commands.values():
            batch.warn(name, cause, f"did you mean $({attribute})?")
        elif not read[attribute]:
            batch.warn(name, cause, f"correct the name, or set it with `+{attribute} = VALUE`")
