"""The errors that reach users. Each knows its exit code and its name on the wire."""


class JobyardError(Exception):
    """Base of every error that jobyard raises on purpose. Its text is written for the user."""

    exit_code = 1
    kind = "failed"


class JobyardWarning(UserWarning):
    """Something was accepted, but may not do what was meant."""


class UnknownJobError(JobyardError):
    """A well-formed id names no job of this yard."""

    kind = "unknown-job"


class InputError(JobyardError):
    """An argument, expression or file is wrong. Nothing was changed."""

    exit_code = 2
    kind = "bad-input"


class CursorExpiredError(InputError):
    """Events that follow the cursor have been dropped by retention."""

    kind = "cursor-expired"


class ForbiddenError(JobyardError):
    """In a shared yard, that is for its owner or an admin. Nothing was changed."""

    kind = "forbidden"


class LeakError(JobyardError):
    """The last pass found a name in a cleaned snapshot, so no archive was written."""

    kind = "leak"


class UnavailableError(JobyardError):
    """The yard cannot be used now: its disk is full, its store is damaged, or its manager will not start."""

    exit_code = 3
    kind = "unavailable"


class WaitTimeoutError(JobyardError, TimeoutError):
    """The jobs were still under way when the timeout ran out."""

    exit_code = 124
    kind = "timeout"


def error_from_wire(kind: str, message: str) -> JobyardError:
    kinds = {
        error.kind: error
        for error in (JobyardError, UnknownJobError, InputError, CursorExpiredError, ForbiddenError)
    }
    return kinds.get(kind, UnavailableError)(message)


def newer_format(what: str, found: object, known: int) -> UnavailableError:
    return UnavailableError(
        f"{what} has format {found}, and this jobyard reads up to {known}\n  upgrade jobyard"
    )


def internal_error(error: Exception) -> UnavailableError:
    advice = "manager.log in the yard has the details"
    return UnavailableError(f"the manager met an internal error: {error!r}\n  {advice}")
