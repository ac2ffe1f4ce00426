"""Which events a job's `notification` asks to be mailed, and to whom."""

from __future__ import annotations

import re

from . import policy
from .events import Event
from .job import HoldCode, Job

ALWAYS, COMPLETE, ERROR, START = 1, 2, 3, 4  # HTCondor's values of JobNotification; 0 is never

_HOLDS_ASKED_FOR = (HoldCode.USER_REQUEST, HoldCode.JOB_POLICY, HoldCode.SUBMITTED_ON_HOLD)
# Narrower than RFC 5322: to a sendmail, a leading -, | or / is an option, a program or a file.
_ADDRESS = r"(?a)\w[\w.+='-]{0,63}(@[A-Za-z0-9][A-Za-z0-9.-]{0,252})?"
_MOST_ADDRESSES = 20


def recipient(job: Job, event: Event) -> str | None:
    """`notify_user` as it was written, or else the owner. None if this event is not to be mailed."""
    wanted = job.get("JobNotification")
    if not wanted or not _is_wanted(wanted, job, event):
        return None
    address = job.get("NotifyUser")
    return address if address and isinstance(address, str) else str(job.get("Owner"))


def _is_wanted(wanted: object, job: Job, event: Event) -> bool:
    match event.type:
        case "terminate":
            return wanted in (ALWAYS, COMPLETE) or (
                wanted == ERROR and not policy.is_success(job, event.time)
            )
        case "hold" if wanted == ERROR:
            return event.attrs.get("HoldReasonCode") not in _HOLDS_ASKED_FOR
        case "hold":
            return wanted == ALWAYS and event.attrs.get("HoldReasonCode") != HoldCode.SUBMITTED_ON_HOLD
        case "abort":
            return wanted == ALWAYS
        case "execute":
            return wanted == START and job.get("NumJobStarts") == 1
    return False


def split_addresses(text: str) -> list[str]:
    """Raises ValueError unless the text is addresses or account names, parted by commas or blanks."""
    addresses = list(dict.fromkeys(re.findall(r"[^, \t]+", text))) or [text]
    if len(addresses) > _MOST_ADDRESSES:
        raise ValueError(f"there are more than {_MOST_ADDRESSES} addresses")
    for address in addresses:
        if not re.fullmatch(_ADDRESS, address):
            raise ValueError(f"{address[:80]!r} is not a mail address")
    return addresses
