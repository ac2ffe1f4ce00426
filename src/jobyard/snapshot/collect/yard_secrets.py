"""Keeps a yard's secrets out of a snapshot, obfuscated or not."""

from __future__ import annotations

import functools
import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from jobyard.model.quoting import join_environment, split_environment
from jobyard.store.database import encode

from ..yard_layout import WITHHELD, as_setting

_MOST_CONFIG_BYTES = 1 << 20
_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|credential|cookie|jwt|bearer|webhook|authorization"
    r"|(?:^|[_-])(?:pass|auth|pat|dsn)(?:$|[_-])|[_-]pwd$|(?:api|access|private|[_-]|^)key",
    re.IGNORECASE,
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s\"]*(?=@)")
_URL_QUERY = re.compile(r"(\bhttps?://[^\s\"?,;\\]*\?)[^\s\",;\\]+")
_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_ENVIRONMENT = re.compile(rb'("Environment"(?::|,"Value":)|"EngineContext":)(' + _STRING + rb")")
_VARIABLE = re.compile(rb'"([^"\\]*)":' + _STRING)
_VARIABLES = re.compile(
    rb'"environ":\{(?:%s:%s,?)*\}|\{(?:"(?:PATH|_?CONDOR_\w+|_condor_\w+)":%s,?)+\}' % ((_STRING,) * 3)
)

# A setting is packed only if it is known to hold no secret, since a misspelt `pasword` holds one too.
_OPEN_SETTINGS = re.compile(
    r"""default_engine
    | engines\0[^\0]*\0(?:kind|cpus|memory|gpus|skip_busy_gpus|kill_grace|partition|queue|account|options
        |default_time|default_memory|max_time|max_queued|max_array|poll_interval|timeout|lost_after|python
        |shared_filesystem|(?:translate|attributes|environment)\0.*)
    | sinks\0[^\0]*\0(?:kind|where|source|from|batch|timeout|address|facility|tag|body|queue|exchange
        |routing_key|\w+_file)
    | (?:limits|locations)\0.* | (?:events|history)\0(?:keep_for|max_\w+)
    | shared\0(?:account|group|admins|(?:limits|users)\0.*)""",
    re.VERBOSE | re.DOTALL,
)
_SERVER = re.compile(r"([a-z]+://)(?:.*@)?([\w.:\[\]-]+)(?=[/?#]|$)", re.DOTALL)


def _without_logins(text: str) -> str:
    return _URL_QUERY.sub(rf"\1{WITHHELD}", _URL_LOGIN.sub(WITHHELD, text)) if "://" in text else text


def _value(name: str, value: str) -> str:
    return WITHHELD if value and _SECRET_NAME.search(name) else value


@functools.lru_cache(maxsize=256)
def _environment(key: bytes, stored: bytes) -> bytes:
    text = json.loads(stored)
    is_json = key.startswith(b'"EngineContext')
    try:
        variables = dict(json.loads(text)) if is_json else split_environment(text)
    except (ValueError, TypeError):
        return key + encode(WITHHELD).encode()
    kept = {name: _value(name, value) for name, value in variables.items()}
    if kept == variables:
        return key + stored
    return key + encode(encode(kept) if is_json else join_environment(kept)).encode()


def _variable(found: re.Match[bytes]) -> bytes:
    is_secret = _SECRET_NAME.search(found[1].decode("latin-1"))
    return b'"%s":"%s"' % (found[1], WITHHELD.encode()) if is_secret else found[0]


def without_secrets(lines: bytes) -> bytes:
    """`run` copies a whole shell's environment into a job, and with it whatever keys were exported there."""
    if b'"Environment"' in lines or b'"EngineContext"' in lines:
        lines = _ENVIRONMENT.sub(lambda found: _environment(found[1], found[2]), lines)
    if b'"environ"' in lines or b"CONDOR_" in lines or b"_condor_" in lines:
        lines = _VARIABLES.sub(lambda found: _VARIABLE.sub(_variable, found[0]), lines)
    return _without_logins(lines.decode("latin-1")).encode("latin-1") if b"://" in lines else lines


def _settings(table: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from _settings(value, (*above, name))
        else:
            yield (*above, name), value


def _shown(path: tuple[str, ...], value: Any) -> Any:
    if isinstance(value, list):
        return [_shown(path, item) for item in value]
    if type(value) in (bool, dict):
        return value if isinstance(value, bool) else {}
    if path[0] == "sinks" and path[-1] == "url" and (server := _SERVER.match(str(value))):
        return f"{server[1]}{server[2]}/{WITHHELD}"  # a webhook's path is often its key
    is_free_name = len(path) > 3 and path[0] == "engines"
    if not _OPEN_SETTINGS.fullmatch("\0".join(path)) or (is_free_name and _SECRET_NAME.search(path[-1])):
        return WITHHELD
    if type(value) in (int, float):
        return value
    is_secret = path[-1] == "options" and _SECRET_NAME.search(str(value))
    return WITHHELD if is_secret else _without_logins(str(value))


def config_without_secrets(path: str) -> str:
    """Written afresh from its values, since a comment may hold an old password."""
    with open(path, "rb") as file:
        content = file.read(_MOST_CONFIG_BYTES)
    try:
        top = tomllib.loads(
            content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        )
    except (ValueError, RecursionError):
        raise ValueError("it is not valid TOML, so its secrets cannot be told from the rest") from None
    return "".join(as_setting(keys, _shown(keys, value)) + "\n" for keys, value in _settings(top))
