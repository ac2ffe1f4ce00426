"""The [sinks.NAME] sections. No message here repeats a value, since it may be a secret."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, urlsplit

from jobyard.errors import InputError
from jobyard.units import parse_duration

from .table import Table

FACILITIES = {"user": 1, "mail": 2, "daemon": 3, "auth": 4, "syslog": 5, "cron": 9, "authpriv": 10}
FACILITIES |= {f"local{number}": 16 + number for number in range(8)}
SYSLOG_SCHEMES, WEBHOOK_SCHEMES, AMQP_SCHEMES = ("udp", "tcp"), ("https", "http"), ("amqp", "amqps")

_MOST_SINKS = 100
_LARGEST_BATCH = 10_000
_LONGEST_TIMEOUT = 3600
_OWN_HEADERS = ("content-length", "transfer-encoding")


@dataclass(frozen=True)
class Secret:
    """Either the text, or the file that has it. The file is read at each use, and only by the manager."""

    text: str = field(default="", repr=False)
    file: str | None = None


@dataclass(frozen=True, kw_only=True)
class SinkConfig:
    name: str
    kind: str
    where: str | None = None
    source: str = "yard"
    from_oldest: bool = False
    batch: int = 100
    timeout: float = 30


@dataclass(frozen=True, kw_only=True)
class SyslogConfig(SinkConfig):
    address: str
    facility: str
    tag: str


@dataclass(frozen=True, kw_only=True)
class WebhookConfig(SinkConfig):
    url: Secret
    body: str
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    token: Secret | None
    secret: Secret | None
    ca_file: str | None


@dataclass(frozen=True, kw_only=True)
class CommandConfig(SinkConfig):
    command: tuple[str, ...] = field(repr=False)
    directory: str


@dataclass(frozen=True, kw_only=True)
class AmqpConfig(SinkConfig):
    url: Secret
    password: Secret | None
    queue: str | None
    exchange: str | None
    routing_key: str | None
    ca_file: str | None


def read_sinks(sections: Table) -> tuple[tuple[SinkConfig, ...], list[str]]:
    """Also returns warnings."""
    sinks, warnings = [], []
    for number, name in enumerate(sections.values):
        place = sections.place(name)
        if not isinstance(sections.values[name], dict):
            raise InputError(f"{place}: each sink needs a section of its own\n  begin it with [sinks.NAME]")
        if not re.fullmatch(r"(?a)\w[\w.-]{0,63}", name):
            raise InputError(
                f"{place}: this cannot be a sink's name\n  use up to 64 letters, digits, _ and -"
            )
        if number == _MOST_SINKS:
            raise InputError(f"{place}: there are more than {_MOST_SINKS} sinks\n  remove some")
        section = sections.table(name)
        sinks.append(_sink(name, section))
        warnings += section.unknown() + _exposed(section)
    return tuple(sinks), warnings


def split_url(text: str, schemes: tuple[str, ...]) -> SplitResult:
    """Raises ValueError."""
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("must be ASCII with no blanks; write other characters as %XX")
    try:
        url = urlsplit(text)
        (url.hostname or "").encode("idna")
        # Only a webhook has use for a query. In a path, an @ shows a password that was cut at its /.
        has_excess = schemes != WEBHOOK_SCHEMES and (url.query or url.fragment or "@" in url.path)
        if url.scheme in schemes and url.hostname and url.port != 0 and not has_excess:
            return url
    except ValueError:
        pass
    forms = " or ".join(f"{scheme}://HOST[:PORT]" for scheme in schemes)
    no_options = ", and have no ?options" * (schemes != WEBHOOK_SCHEMES)
    raise ValueError(
        f"must begin {forms}{no_options}" + "; in a password, write / ? # @ as %XX" * ("@" in text)
    )


def _sink(name: str, section: Table) -> SinkConfig:
    kind = section.take("kind", _one_of(_KINDS), "")
    if not kind:
        raise _lacks(section, "kind", f'kind = "webhook"; the kinds are {", ".join(_KINDS)}')
    common = {
        "name": name,
        "kind": kind,
        "where": section.take("where", _expression, None),
        "source": section.take("source", _text, SinkConfig.source),
        "from_oldest": section.take("from", _one_of(("now", "oldest")), "now") == "oldest",
        "batch": section.take("batch", _batch, SinkConfig.batch),
        "timeout": section.take("timeout", _timeout, SinkConfig.timeout),
    }
    return _KINDS[kind](section, common)


def _syslog(section: Table, common: dict[str, Any]) -> SinkConfig:
    return SyslogConfig(
        **common,
        address=section.take("address", _syslog_address, "/dev/log"),
        facility=section.take("facility", _one_of(FACILITIES), "user"),
        tag=section.take(
            "tag", _matching(r"(?a)[\w.-]{1,32}", "up to 32 letters, digits, _ and -"), "jobyard"
        ),
    )


def _webhook(section: Table, common: dict[str, Any]) -> SinkConfig:
    headers = section.table("headers")
    for name in headers.values:
        if not re.fullmatch(r"(?a)[\w-]+", name) or name.lower() in _OWN_HEADERS:
            advice = "use letters, digits and -, and leave the body's length to jobyard"
            raise InputError(f"{headers.place(name)}: this cannot be the name of a header\n  {advice}")
    one_line = _matching(r"[ -~]*", "one line of ASCII text in quotes")
    return WebhookConfig(
        **common,
        url=_url(section, WEBHOOK_SCHEMES, "https://example.org/hook"),
        body=section.take("body", _one_of(("event", "array")), "event"),
        headers=tuple(headers.each(one_line).items()),
        token=_secret(section, "token", one_line),
        secret=_secret(section, "secret", _text),
        ca_file=_file(section, "ca_file"),
    )


def _command(section: Table, common: dict[str, Any]) -> SinkConfig:
    words = section.take("command", _words, None)
    if not words:
        raise _lacks(section, "command", 'command = ["/path/to/program", "argument"]')
    return CommandConfig(**common, command=words, directory=_directory(section))


def _amqp(section: Table, common: dict[str, Any]) -> SinkConfig:
    url = _url(section, AMQP_SCHEMES, "amqp://user@broker.example.org")
    queue, exchange, key = (
        section.take(key, _amqp_name, None) for key in ("queue", "exchange", "routing_key")
    )
    if not (queue or exchange):
        raise _lacks(section, "queue", 'queue = "jobs", or else exchange = "amq.topic"')
    if key and not exchange:
        raise InputError(
            f"{section.place('routing_key')}: routing_key needs an exchange\n  name one, or remove it"
        )
    return AmqpConfig(
        **common,
        url=url,
        password=_secret(section, "password", _text),
        queue=queue,
        exchange=exchange,
        routing_key=key,
        ca_file=_file(section, "ca_file"),
    )


_KINDS = {"syslog": _syslog, "webhook": _webhook, "command": _command, "amqp": _amqp}


def _exposed(section: Table) -> list[str]:
    """A private yard's directory hides the file. A shared yard's does not."""
    keys: list[str] = [key for key in ("token", "secret", "password") if key in section.values]
    if re.search(r"//[^/]*:[^/]*@", str(section.values.get("url"))):
        keys.append("url")
    try:
        is_open = os.stat(section.path).st_mode & stat.S_IROTH
        is_open = is_open and os.stat(_directory(section)).st_mode & stat.S_IXOTH
    except OSError:
        return []
    advice = "run `chmod o-r` on the file, or use"
    return [f"{section.place(k)}: every user can read this {k}\n  {advice} {k}_file" for k in keys if is_open]


def _lacks(section: Table, key: str, example: str) -> InputError:
    return InputError(f"{section.place(key)}: this sink has no {key}\n  add a line such as {example}")


def _directory(section: Table) -> str:
    return os.path.dirname(os.path.abspath(section.path))


def _file(section: Table, key: str) -> str | None:
    name = section.take(key, _text, None)
    return name and os.path.join(_directory(section), os.path.expanduser(name))


def _secret(section: Table, key: str, convert: Callable[[Any], str]) -> Secret | None:
    text, file = section.take(key, convert, ""), _file(section, f"{key}_file")
    if text and file:
        raise InputError(f"{section.place(key)}: {key} and {key}_file are both set\n  remove one of the two")
    return Secret(text, file) if text or file else None


def _url(section: Table, schemes: tuple[str, ...], example: str) -> Secret:
    def checked(value: Any) -> str:
        split_url(text := _text(value).strip(), schemes)
        return text

    if url := _secret(section, "url", checked):
        return url
    raise _lacks(section, "url", f'url = "{example}"')


def _matching(pattern: str, description: str) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        if not isinstance(value, str) or not re.fullmatch(pattern, value):
            raise ValueError(f"must be {description}")
        return value

    return check


def _text(value: Any) -> str:
    return _matching(r"[^\0]+", "text in quotes, and not empty")(value)


def _one_of(choices: Collection[str]) -> Callable[[Any], str]:
    def choose(value: Any) -> str:
        if (choice := str(value).strip().lower()) not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return choice

    return choose


def _expression(value: Any) -> str:
    from jobyard.classad import parse  # costly to import, and most yards have no use for it here

    try:
        parse(text := _text(value))
    except InputError as error:
        raise ValueError(str(error)) from None
    return text


def _batch(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= _LARGEST_BATCH:
        raise ValueError(f"must be a whole number from 1 to {_LARGEST_BATCH}, with no quotes")
    return value


def _timeout(value: Any) -> float:
    if not 0 < (seconds := parse_duration(str(value))) <= _LONGEST_TIMEOUT:
        raise ValueError("must be from 1s to 1h")
    return seconds


def _syslog_address(value: Any) -> str:
    if not (address := _text(value).removeprefix("unix://")).startswith("/"):
        try:
            split_url(address, SYSLOG_SCHEMES)
        except ValueError:
            raise ValueError("must be a socket's full path, udp://HOST[:PORT] or tcp://HOST[:PORT]") from None
    return address


def _words(value: Any) -> tuple[str, ...]:
    if type(value) is not list or not all(type(word) is str and "\0" not in word for word in value):
        raise ValueError('must be a list of words in quotes; for a shell, write ["sh", "-c", "..."]')
    if not value or not value[0]:
        raise ValueError("must begin with a program")
    return (os.path.expanduser(value[0]), *value[1:])


def _amqp_name(value: Any) -> str:
    if len(_text(value).encode()) > 255:
        raise ValueError("must be at most 255 bytes")
    return str(value)
