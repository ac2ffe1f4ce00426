"""The refusal of a file that a later jobyard wrote."""

from __future__ import annotations


class NewerFormatError(OSError):
    """An OSError, so that whoever waits for a file to become usable also waits for the upgrade."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.strerror = message


def refuse_newer(what: str, found: object, known: int) -> None:
    if type(found) is int and found > known:
        raise NewerFormatError(
            f"{what} has format {found}, and this jobyard reads up to {known}; upgrade jobyard"
        )
