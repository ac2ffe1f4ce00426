"""Makes findings."""

from jobyard.client.results import Finding


def ok(check: str, message: str) -> Finding:
    return {"check": check, "level": "ok", "message": message, "remedy": None}


def warning(check: str, message: str, remedy: str) -> Finding:
    return {"check": check, "level": "warning", "message": message, "remedy": remedy}


def error(check: str, message: str, remedy: str) -> Finding:
    return {"check": check, "level": "error", "message": message, "remedy": remedy}


def split_advice(text: object, default: str) -> tuple[str, str]:
    """Parts one of jobyard's messages into its cause, and the advice that is indented below that."""
    cause, *advice = str(text).split("\n  ")
    return cause, " ".join(advice) or default
