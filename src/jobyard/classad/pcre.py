"""PCRE-style matching on bytes, within the limits on time and size."""

import re
import time
from functools import lru_cache

import regex

from jobyard.classad.evaluation import Evaluation
from jobyard.classad.limits import MAX_PATTERN, PATTERN_SECONDS, LimitExceededError
from jobyard.classad.text import to_bytes

_FLAGS = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL, "x": regex.VERBOSE}
_PART = re.compile(
    rb"""\\Q(?P<quoted>.*?)(?:\\E|\Z)
    |\\x\{(?P<byte>[0-9a-fA-F]{1,2})\}
    |\\k[<{'](?P<name>\w+)[>}']
    |\[\^?+\]?+(?>(?:\[:\w+:\]|\\.|[^\]])*)\]
    |\{(?P<count>\d+)(?:,\d*)?\}
    |\\[pP]\{\w+\}
    |\\?.""",
    re.DOTALL | re.VERBOSE,
)
# A brace that starts no count is literal in PCRE, but can ask `regex` for fuzzy matching.
_RESPELT = {rb"\Z": rb"(?=\n?\Z)", rb"\z": rb"\Z", rb"\e": rb"\x1b", rb"\E": b"", b"{": rb"\{"}


def compile_pattern(evaluation: Evaluation, pattern: str, options: str) -> "regex.Pattern[bytes] | None":
    """The compiled pattern, or None if it is not valid."""
    started = time.thread_time()
    compiled = _compile(to_bytes(pattern), sum(flag for letter, flag in _FLAGS.items() if letter in options))
    evaluation.pattern_seconds += time.thread_time() - started
    return compiled


@lru_cache(maxsize=128)
def _compile(pattern: bytes, flags: int) -> "regex.Pattern[bytes] | None":
    if len(pattern) > MAX_PATTERN or _expanded_size(pattern) > MAX_PATTERN:
        return None
    try:
        return regex.compile(_PART.sub(_respell, pattern), flags | regex.VERSION0, cache_pattern=False)
    except Exception:  # `regex` reports some bad patterns as KeyError, ValueError or RecursionError
        return None


def _expanded_size(pattern: bytes) -> int:
    """`regex` unrolls counted repeats as it compiles, where no timeout applies."""
    groups, last = [0], 0
    for part in _PART.finditer(pattern):
        if part["count"]:
            repeats = max(1, int(part["count"][:9]))
            groups[-1] += last * (repeats - 1)
            last *= repeats
        elif part[0] == b"(":
            groups.append(0)
        else:
            last = groups.pop() if part[0] == b")" and len(groups) > 1 else 1
            groups[-1] += last
        if groups[-1] > MAX_PATTERN:
            break
    return sum(groups)


def _respell(part: re.Match[bytes]) -> bytes:
    if part["quoted"] is not None:
        return re.escape(part["quoted"])
    if part["byte"]:
        return rb"\x" + part["byte"].zfill(2)
    if part["name"]:
        return b"(?P=%s)" % part["name"]
    return _RESPELT.get(part[0], part[0])


def search(
    evaluation: Evaluation, pattern: "regex.Pattern[bytes]", text: bytes, position: int = 0
) -> "regex.Match[bytes] | None":
    seconds_left = PATTERN_SECONDS - evaluation.pattern_seconds
    if seconds_left <= 0:
        raise LimitExceededError
    started = time.thread_time()
    try:
        return pattern.search(text, position, timeout=seconds_left)
    except (TimeoutError, MemoryError):
        raise LimitExceededError from None
    finally:
        evaluation.pattern_seconds += time.thread_time() - started
