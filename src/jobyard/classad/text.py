"""ClassAd strings are bytes to HTCondor. Here they are str, with surrogate escapes for what is not UTF-8."""

WHITESPACE = " \t\n\v\f\r"


def to_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # JSON can hold half of a UTF-16 pair
        return text.encode("utf-8", "backslashreplace")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def rejoin(text: str) -> str:
    """Merge escaped bytes that now form whole characters, so that equal bytes are equal strings."""
    return text if text.isascii() else from_bytes(to_bytes(text))


def folded(text: str) -> bytes:
    """The key for comparing without regard to case, which only ASCII letters have."""
    return to_bytes(text).lower()
