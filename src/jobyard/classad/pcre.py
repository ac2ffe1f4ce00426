"""PCRE-style matching on bytes, within the limits on time and size."""

import contextlib
import re
import time
from collections.abc import Iterator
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
    |\[\^?+\]?+(?>(?:\[:\w+:\]|\\.|[^\]])*)(?:\]|\Z)
    |\{(?P<count>\d+)(?:,\d*)?\}
    |\\[pP]\{\w+\}
    |\\?.""",
    re.DOTALL | re.VERBOSE,
)
# A brace that starts no count is literal in PCRE, but can ask `regex` for fuzzy matching.
_RESPELT = {rb"\Z": rb"(?=\n?\Z)", rb"\z": rb"\Z", rb"\e": rb"\x1b", rb"\E": b"", b"{": rb"\{"}
_COUNT_IN_CLASS = re.compile(rb"(\\.)|\{(?![A-Za-z^])", re.DOTALL)
# Comments, flags and the like, amid which `regex` may find other groups than `_PART` does.
_BLURS_GROUPS = re.compile(rb"\(\?(?:#|[\w-]*?(?:[xV]|\)[{+]))|\\E[{+]|\[:(?![a-z]+:\])")
_SMALL_PATTERN = 1000


def compile_pattern(evaluation: Evaluation, pattern: str, options: str) -> "regex.Pattern[bytes] | None":
    """The compiled pattern, or None if it is not valid."""
    with _timed(evaluation):
        text, flags = to_bytes(pattern), sum(flag for letter, flag in _FLAGS.items() if letter in options)
        if len(text) > MAX_PATTERN or (size := _expanded_size(text, flags)) > MAX_PATTERN:
            return None
        return (_compile_small if max(size, len(text)) <= _SMALL_PATTERN else _compile_large)(text, flags)


@contextlib.contextmanager
def _timed(evaluation: Evaluation) -> Iterator[float]:
    """Gives the seconds that are left."""
    if (seconds_left := PATTERN_SECONDS - evaluation.pattern_seconds) <= 0:
        raise LimitExceededError
    started = time.thread_time()
    try:
        yield seconds_left
    finally:
        evaluation.pattern_seconds += time.thread_time() - started


def _compile(pattern: bytes, flags: int) -> "regex.Pattern[bytes] | None":
    try:
        return regex.compile(_PART.sub(_respell, pattern), flags | regex.VERSION0, cache_pattern=False)
    except Exception:  # `regex` reports some bad patterns as KeyError, ValueError or RecursionError
        return None


# Two caches, since a large pattern takes megabytes.
_compile_small = lru_cache(maxsize=128)(_compile)
_compile_large = lru_cache(maxsize=4)(_compile)


@lru_cache(maxsize=128)
def _expanded_size(pattern: bytes, flags: int) -> int:
    """`regex` unrolls repeats as it compiles, where no timeout applies. This errs on the large side."""
    is_blurred = flags & regex.VERBOSE or _BLURS_GROUPS.search(pattern)
    size, last, opened_at = 0, 0, list[int]()
    for part in _PART.finditer(pattern):
        text = part[0]
        if part["count"] or text == b"+":
            least = int(part["count"].lstrip(b"0")[:9] or 0) if part["count"] else 1
            size += last * least  # one copy more stands for the rest
            last += last * least
        elif text == b"(":
            opened_at.append(size)
        elif is_blurred and (text.endswith((b")", rb"\E")) or chr(text[-1]).isspace()):
            last = size = size + len(text)  # a count here may repeat all that came before
        else:
            size += len(text) if part["quoted"] else 1
            last = size - opened_at.pop() if text == b")" and opened_at else 1
        if size > MAX_PATTERN:
            break
    return size


def _respell(part: re.Match[bytes]) -> bytes:
    if part["quoted"] is not None:
        return re.escape(part["quoted"])
    if part["byte"]:
        return rb"\x" + part["byte"].zfill(2)
    if part["name"]:
        return b"(?P=%s)" % part["name"]
    if part[0].startswith(b"["):  # it may begin in a comment, and must then hide no count
        return _COUNT_IN_CLASS.sub(lambda found: found[1] or rb"\{", part[0])
    return _RESPELT.get(part[0], part[0])


def search(
    evaluation: Evaluation, pattern: "regex.Pattern[bytes]", text: bytes, position: int = 0
) -> "regex.Match[bytes] | None":
    with _timed(evaluation) as seconds_left:
        try:
            return pattern.search(text, position, timeout=seconds_left)
        except (TimeoutError, MemoryError):
            raise LimitExceededError from None
