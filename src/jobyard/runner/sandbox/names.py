"""HTCondor's rules for what a listed file is called when it arrives."""

from __future__ import annotations

import os
import re

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")

FETCHED_SCHEMES = ("file", "http", "https")


def scheme_of(location: str) -> str | None:
    return url[1].lower() if "://" in location and (url := _URL.match(location)) else None


def local_path(location: str) -> str | None:
    """The path that a plain path or a file URL stands for. None for any other URL."""
    scheme = scheme_of(location)
    if scheme != "file":
        return None if scheme else location
    from urllib.parse import unquote

    path = unquote(location[len("file://") :], errors="surrogateescape")
    return path.removeprefix("localhost") if path.startswith("localhost/") else path


def arrival_name(listed: str, keeps_paths: bool) -> str:
    """Empty for a directory of which only the contents arrive."""
    path = local_path(listed)
    if path is None:
        path = re.split("[?#]", listed)[0]
    elif keeps_paths and path == listed and not path.startswith("/"):
        relative = os.path.normpath(path)
        if relative.split("/")[0] not in (".", ".."):
            return relative
    name = os.path.basename(path)
    return "" if name in (".", "..") else name


def unmapped(url: str) -> str:
    """Says what is missing for a URL that cannot be reached."""
    prefix = "/".join(url.split("/")[:-1][:4]).rstrip("/")
    return (
        f"nothing here handles {scheme_of(url)}:// URLs; under [locations] in the yard's config.toml add a "
        f'line such as "{prefix if "//" in prefix else url}" = "/a/local/path", then submit the job again'
    )
