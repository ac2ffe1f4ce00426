"""Times as logs have them: local unless they say otherwise, and in old logs without a year."""

import time
from datetime import datetime

from jobyard.model.events import iso_time

# The writer's zone may be ahead of ours, and so may its clock.
_SLACK_SECONDS = 2 * 86400
_YEAR_9999 = 253370764800


def read_time(text: str, reference_time: float) -> tuple[float, str]:
    """Seconds since the epoch, and the local time that `EventTime` holds. Raises ValueError."""
    if text[2:3] == "/":
        return _latest_year(f"-{text[:2]}-{text[3:]}", reference_time)
    try:
        moment = datetime.fromisoformat(text)
        seconds = moment.timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r:.40} is not a time") from None
    if not -86400 <= seconds < _YEAR_9999:
        raise ValueError(f"{text!r:.40} is not a time")
    if len(text) == 19 and moment.tzinfo is None:
        return seconds, text.replace(" ", "T")
    return seconds, local_time(seconds)


def _latest_year(rest: str, reference_time: float) -> tuple[float, str]:
    """An event is not later than the last write to its file."""
    latest = min(max(reference_time, 0) + _SLACK_SECONDS, _YEAR_9999)
    last_year = time.gmtime(latest).tm_year
    for year in range(last_year, last_year - 9, -1):  # far enough for any 29 February
        try:
            found = read_time(f"{year}{rest}", 0)
        except ValueError:
            continue
        if found[0] <= latest or year <= 1970:
            return found
    raise ValueError(f"{rest[1:]!r:.40} is not a time")


def local_time(seconds: float) -> str:
    text = iso_time(seconds + time.localtime(seconds).tm_gmtoff)
    return text[:19] if text.endswith(".000Z") else text[:23]
