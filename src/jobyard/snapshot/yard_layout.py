"""Where jobyard's own part lies in a snapshot, and how it is spelled."""

import json
import re
from collections.abc import Sequence
from typing import Any

TOP = "jobyard"
STATE = f"{TOP}/state"
ABOUT = "about.json"
"""In `STATE`, beside a `.jsonl` for each table of `store/export.py`. It is written last."""
FACTS = f"{TOP}/versions.json"
MACHINE = f"{TOP}/machine.json"
CONFIG = f"{TOP}/config.toml"
DOCTOR = f"{TOP}/doctor.json"
METRICS = f"{TOP}/metrics.txt"
LOGS = f"{TOP}/logs"
LISTS = f"{TOP}/lists"
LISTED = ("slots", "daemons", "engines", "sources", "consumers")
CUSTOM = "+"
"""Once cleaned, a name that a user chose for an attribute or a limit has this in front."""
WITHHELD = "WITHHELD"
"""In place of a secret."""

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def as_setting(path: Sequence[str], value: Any) -> str:
    """A line of TOML that stands by itself."""
    keys = (key if _BARE_KEY.fullmatch(key) else json.dumps(key, ensure_ascii=False) for key in path)
    return f"{'.'.join(keys)} = {json.dumps(value, ensure_ascii=False)}"
