"""Reads the secrets and certificates that a sink's settings name."""

from __future__ import annotations

import os
import ssl
from urllib.parse import SplitResult

from jobyard.config.sinks import Secret, split_url

from .sink import SinkError

_MOST_BYTES = 16_384


def reveal(secret: Secret) -> str:
    if secret.file is None:
        return secret.text
    try:
        # Without O_NONBLOCK, a FIFO would be waited on for ever.
        with open(secret.file, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
            content = file.read(_MOST_BYTES + 1) or b""
        text = content.decode("utf-8-sig").strip()
    except OSError as error:
        raise SinkError(f"cannot read {secret.file}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = ""
    if not text or not text.isprintable() or len(content) > _MOST_BYTES:
        raise SinkError(f"{secret.file} must hold one line of UTF-8 text, of at most 16 KB")
    return text


def reveal_url(secret: Secret, schemes: tuple[str, ...]) -> SplitResult:
    try:
        return split_url(reveal(secret), schemes)
    except ValueError as error:
        raise SinkError(f"the URL in {secret.file} {error}") from None


def origin(url: SplitResult) -> str:
    """The part that may be shown: many services put a token in the path."""
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def tls_context(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "it has no certificate in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        raise SinkError(f"cannot use {ca_file}: {cause}") from None
