"""The systemd unit of a yard, for this installation."""

import os
import re
import sys

_UNITS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "systemd")


def _quoted(word: str) -> str:
    escaped = re.sub(r'[\\"\x00-\x1f]', lambda match: f"\\x{ord(match[0]):02x}", word)
    return '"' + escaped.replace("%", "%%") + '"'


def unit_text(home: str, is_shared: bool) -> str:
    with open(os.path.join(_UNITS, "jobyard-shared.service" if is_shared else "jobyard.service")) as file:
        _, _, text = file.read().partition("\n")
    text = text.replace("/usr/bin/env jobyard", f"{_quoted(sys.executable)} -P -m jobyard")
    return re.sub(r"JOBYARD_HOME=.*", lambda _: _quoted(f"JOBYARD_HOME={home}"), text)
