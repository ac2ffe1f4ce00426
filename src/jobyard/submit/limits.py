"""Bounds that turn a runaway file into a message, not a hang or a full memory."""

import time

from jobyard.submit.messages import MistakeError

MAX_FILE_BYTES = 128 * 1024**2
MAX_LINES = 2_000_000
MAX_VALUE = 1024**2  # characters, after macros are expanded
MAX_MACRO_DEPTH = 64
MAX_INCLUDE_DEPTH = 20
MAX_INCLUDES = 1_000
MAX_VARIABLES = 100
MAX_SETTINGS = 5_000_000  # the definitions in force, summed over all queue statements
MAX_EXPANSION = 1024**3  # bytes
MAX_PATTERN = 4096  # characters, in `queue matching` and `getenv`
COMMAND_SECONDS = 60
READING_SECONDS = 20  # of CPU, and more for each job and line

_SECONDS_A_JOB, _SECONDS_A_LINE = 1e-3, 1e-4
_BYTES_PER_VALUE = 16  # what a job's slot in a column costs, even when the value is shared


class Budget:
    """Counts the memory that expansion is about to take, so that it is refused before it is taken."""

    def __init__(self) -> None:
        self._left = MAX_EXPANSION

    def spend(self, values: int, characters: int = 0) -> None:
        self._left -= values * _BYTES_PER_VALUE + characters
        if self._left < 0:
            raise MistakeError(
                f"the jobs' settings come to more than {MAX_EXPANSION >> 20:,} MB",
                "queue fewer jobs at a time, or move long values into files",
            )


class Clock:
    """Sizes that are each within their limit can multiply, as a long macro does that many lines expand."""

    def __init__(self) -> None:
        self._began = time.thread_time()
        self._allowed: float = READING_SECONDS
        self._next_look = time.monotonic() + READING_SECONDS

    def allow(self, *, jobs: int = 0, lines: int = 0) -> None:
        self._allowed += jobs * _SECONDS_A_JOB + lines * _SECONDS_A_LINE

    def check(self) -> None:
        if time.monotonic() < self._next_look:  # which costs less to read
            return
        if (left := self._began + self._allowed - time.thread_time()) < 0:
            raise MistakeError(
                f"working the file out takes more than {self._allowed:,.0f} seconds of CPU",
                "shorten the macro, expression or pattern that is used here, or compute it in a script",
            )
        self._next_look = time.monotonic() + left


def check_pattern(pattern: str) -> None:
    if len(pattern) > MAX_PATTERN:
        raise MistakeError(f"a pattern has more than {MAX_PATTERN:,} characters", "shorten it")


def check_length(characters: int) -> None:
    if characters > MAX_VALUE:
        raise MistakeError(
            f"a value grows to more than {MAX_VALUE:,} characters",
            "look for a macro that repeats itself, or move the text into a file",
        )
