"""The yard's optional config.toml."""

from __future__ import annotations

import re
import tomllib
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from jobyard.errors import InputError
from jobyard.units import parse_duration

from .engines import KINDS, EngineConfig, read_engines
from .retention import HistoryLimits, Retention, read_history_limits, read_retention
from .sharing import Sharing, read_sharing
from .sinks import SinkConfig, read_sinks
from .table import Table, amount, megabytes, of_type

_MOST_BYTES = 1 << 20
_SYNTAX_HINTS = (
    ("[\u201c\u201d\u2018\u2019]", 'retype its typographic quotes as plain "'),
    ("[\u00a0\u2000-\u200b\u202f]", "retype its no-break or invisible space as a plain one"),
    ("\r.", "save the file with Unix or Windows line ends"),
    ("^```", "remove the ``` lines that were copied with it"),
    ("", 'each line is NAME = VALUE or [SECTION], and text needs quotes, as in memory = "8GB"'),
)


@dataclass(frozen=True)
class Config:
    default_engine: str = "local"
    engines: dict[str, EngineConfig] = field(default_factory=dict)
    cpus: int | None = None
    megabytes: int | None = None
    gpus: tuple[str, ...] | None = None
    skip_busy_gpus: bool = True
    kill_grace: int = 5
    attributes: dict[str, Any] = field(default_factory=dict)
    limits: dict[str, float] = field(default_factory=dict)
    locations: dict[str, str] = field(default_factory=dict)
    sinks: tuple[SinkConfig, ...] = ()
    retention: Retention = field(default_factory=Retention)
    history: HistoryLimits = field(default_factory=HistoryLimits)
    sharing: Sharing = field(default_factory=Sharing)
    warnings: tuple[str, ...] = ()

    def engine(self, name: str | None) -> EngineConfig | None:
        """None for this machine."""
        name = name or self.default_engine
        if name == "local" or name in self.engines:
            return self.engines.get(name)
        if name not in KINDS:
            known = ", ".join(dict.fromkeys(("local", *KINDS, *self.engines)))
            raise InputError(
                f"there is no engine named {name!r}\n  use one of {known}, or add it to config.toml"
            )
        return EngineConfig(name, name)

    def map_location(self, location: str) -> str:
        """A path or URL of another site, as it is here. The longest prefix that matches whole names wins."""
        is_url = "://" in location
        for prefix in sorted(self.locations, key=len, reverse=True):
            stem, local = prefix.removesuffix("/"), self.locations[prefix].removesuffix("/")
            # A query, such as OSDF's ?recursive, means nothing to a local file.
            name = location.partition("?")[0] if is_url and not local.startswith("http") else location
            if prefix.startswith("/") and name.startswith("file:///"):
                name = unquote(name.removeprefix("file://"), errors="surrogateescape")
            if name == stem or name.startswith(stem + "/"):
                return local + name[len(stem) :] or "/"
        return location


def _engine(name: Any, configured: list[str]) -> str:
    known = ["local", *KINDS, *configured]
    if name not in known:
        raise ValueError(f"must be one of {', '.join(dict.fromkeys(known))}")
    return str(name)


def _cpus(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= 100_000:
        raise ValueError("must be a whole number from 1 to 100000, with no quotes")
    return value


def _gpus(value: Any) -> tuple[str, ...]:
    if type(value) is not list or not all(
        type(v) in (str, int) and re.fullmatch(r"[\w/-]+", str(v)) for v in value
    ):
        raise ValueError('must be a list of ids, such as ["0", "1"]')
    return tuple(dict.fromkeys(map(str, value)))


def _attribute(value: Any) -> Any:
    from jobyard.classad import from_json  # costly to import, and most yards set no attribute

    try:
        from_json(value)
    except InputError as error:
        raise ValueError(str(error)) from None
    return value


def load_config(path: str) -> Config:
    try:
        with open(path, "rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InputError(f"{path}: it is larger than 1 MB, so it cannot be a configuration")
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        top = Table(path, text, tomllib.loads(text))
    except (FileNotFoundError, NotADirectoryError):
        return Config()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text\n  save it again as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise _syntax_error(path, text, error) from None
    return _read(top)


def _syntax_error(path: str, text: str, error: Exception) -> InputError:
    at_line = re.search(r"line (\d+)", str(error))
    lines = text.rstrip().split("\n")
    number = min(int(at_line[1]), len(lines)) if at_line else len(lines)
    hint = next(hint for pattern, hint in _SYNTAX_HINTS if re.search(pattern, lines[number - 1]))
    return InputError(f"{path}:{number}: this is not valid TOML: {error}\n  {hint}")


def _read(top: Table) -> Config:
    engines = top.table("engines")
    local = engines.table("local")
    text = of_type(str, "text in quotes")
    local.take("kind", text, "local")
    others, engine_warnings = read_engines(engines)
    sinks, sink_warnings = read_sinks(top.table("sinks"))
    sharing, sharing_warnings = read_sharing(top.table("shared"))
    events, history = top.table("events"), top.table("history")
    return Config(
        default_engine=top.take("default_engine", lambda name: _engine(name, list(others)), "local"),
        engines=others,
        cpus=local.take("cpus", _cpus, None),
        megabytes=local.take("memory", megabytes, None),
        gpus=local.take("gpus", _gpus, None),
        skip_busy_gpus=local.take("skip_busy_gpus", of_type(bool, "true or false"), True),
        kill_grace=local.take("kill_grace", lambda value: parse_duration(str(value)), Config.kill_grace),
        attributes=local.table("attributes").each(_attribute),
        limits={name.lower(): size for name, size in top.table("limits").each(amount).items()},
        locations=top.table("locations").each(text),
        sinks=sinks,
        retention=read_retention(events),
        history=read_history_limits(history),
        sharing=sharing,
        warnings=(
            *top.unknown(),
            *local.unknown(),
            *events.unknown(),
            *history.unknown(),
            *sink_warnings,
            *sharing_warnings,
            *engine_warnings,
        ),
    )
