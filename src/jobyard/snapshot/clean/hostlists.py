"""Lists of hosts written with ranges, as `node[01-04,07]`."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable

MOST_HOSTS = 200_000
ITEM = re.compile(rb"(?:[^\s,\"'\[\]]|\[[\d,-]*\]?)+")

_RANGES = re.compile(rb"\[(\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*)\]")


def expanded(item: bytes) -> list[bytes]:
    """Nothing if the item is malformed or stands for too many."""
    parts = _RANGES.split(item)
    if any(b"[" in text for text in parts[::2]):
        return []
    spans = [[(span.split(b"-")[0], span.split(b"-")[-1]) for span in p.split(b",")] for p in parts[1::2]]
    if math.prod(sum(abs(int(last) - int(first)) + 1 for first, last in s) for s in spans) > MOST_HOSTS:
        return []
    choices = [[part] for part in parts]
    choices[1::2] = [
        [b"%0*d" % (len(first), n) for first, last in span for n in range(int(first), int(last) + 1)]
        for span in spans
    ]
    return [b"".join(choice) for choice in itertools.product(*choices)]


def folded(aliases: Iterable[bytes]) -> bytes:
    lists = []
    for stem, group in itertools.groupby(aliases, lambda alias: alias.rstrip(b"0123456789")):
        runs: list[list[bytes]] = []
        for number in (alias[len(stem) :] for alias in group):
            if runs and number and runs[-1][-1] and int(number) == int(runs[-1][-1]) + 1:
                runs[-1][1:] = [number]
            else:
                runs.append([number])
        text = b",".join(b"-".join(run) for run in runs)
        lists.append(stem + (text if text.isdigit() or not text.strip(b",") else b"[" + text + b"]"))
    return b",".join(lists)
