"""Reads checkpoint settings as people type them. A ValueError has the cause, then a line of advice."""

import re
from signal import Signals

from jobyard.runner.sandbox.names import scheme_of
from jobyard.units import parse_duration

MOST_KEPT = 100
_LARGEST = 10**9


def _whole(text: str, least: int, most: int) -> int:
    if not (re.fullmatch(r"[0-9]{1,10}", text) and least <= int(text) <= most):
        raise ValueError(f"{text!r:.80} is not allowed\n  write a whole number from {least} to {most:,}")
    return int(text)


def exit_code(text: str) -> int:
    return _whole(text, 1, 255)


def keep(text: str) -> int:
    return _whole(text, 1, MOST_KEPT)


def restarts(text: str) -> int:
    return _whole(text, 1, _LARGEST)


def seconds(text: str) -> int:
    try:
        value = parse_duration(text)
    except ValueError:
        raise ValueError(f"{text!r:.80} is not a duration\n  write it like 90s, 15m or 1h30m") from None
    if value > _LARGEST:
        raise ValueError(f"{text!r:.80} is too long\n  write at most {_LARGEST:,} seconds")
    return value


def interval(text: str) -> int:
    if not (value := seconds(text)):
        raise ValueError("it must be more than 0\n  for no timer, leave it out")
    return value


def signal_name(text: str) -> str:
    name = text.upper()
    try:
        signal = Signals(int(name)) if name.isdecimal() else Signals["SIG" + name.removeprefix("SIG")]
    except (KeyError, ValueError):
        raise ValueError(f"{text!r:.80} is not a signal\n  write one like SIGUSR2 or 12") from None
    if signal in (Signals.SIGKILL, Signals.SIGSTOP):
        raise ValueError(f"no program can catch {signal.name}\n  choose one like SIGUSR2")
    return signal.name


def destination(text: str) -> str:
    scheme = scheme_of(text)
    if not text or (scheme and not text.startswith(("file:///", "file://localhost/"))):
        advice = "write a directory or a file:/// URL, or map it to one under [locations] in config.toml"
        raise ValueError(f"{text!r:.200} is not a local directory\n  {advice}")
    return text


def globs(listed: object) -> list[str]:
    """Those of an attribute, which only commas part."""
    return list(filter(None, map(str.strip, listed.split(",")))) if isinstance(listed, str) else []


def refuse_overlap(files: object, outputs: object) -> None:
    if both := sorted(set(globs(files)) & set(globs(outputs))):
        advice = "a file that only grows is an output, and any other is state"
        raise ValueError(f"{both[0]!r:.200} is declared both as state and as an output\n  {advice}")
