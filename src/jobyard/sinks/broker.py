"""One connection to an AMQP broker.

pika's blocking connection has no deadline and confirms one message at a time, so this turns the loop itself.
"""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import SplitResult, unquote

import pika
from pika.adapters.select_connection import IOLoop, SelectConnection
from pika.exceptions import AMQPError, ChannelClosedByBroker, IncompatibleProtocolError

from jobyard.config.sinks import AMQP_SCHEMES, AmqpConfig

from .credentials import origin, reveal, reveal_url, tls_context
from .link import no_answer
from .sink import Message, SinkError

_TICK_SECONDS = 0.05
_GOODBYE_SECONDS = 0.2
_PERSISTENT = 2
_NOT_FOUND = 404

# It logs a traceback for each failure, which the sink reports anyway.
logging.getLogger("pika").propagate = False


class Broker:
    def __init__(self, config: AmqpConfig, check_open: Callable[[], None]) -> None:
        self._config, self._check_open = config, check_open
        url = reveal_url(config.url, AMQP_SCHEMES)
        self._name, self._parameters = origin(url), _parameters(config, url)
        self._loop = IOLoop()
        self._loop.activate_poller()
        self._connection: Any = None
        self._channel: Any = None
        self._failure: BaseException | None = None
        self._deadline = 0.0
        self._published = 0
        self._bound_keys: set[str] = set()
        self._unconfirmed: dict[int, Message] = {}
        self._returned: set[bytes] = set()
        self._blocked_for: str | None = None

    def connect(self) -> None:
        self._deadline = time.monotonic() + self._config.timeout
        self._connection = SelectConnection(self._parameters, None, self._fail, self._fail, self._loop)
        self._connection.add_on_connection_blocked_callback(lambda _, frame: self._block(frame.method.reason))
        self._connection.add_on_connection_unblocked_callback(lambda *_: self._block(None))
        self._wait(lambda: self._connection.is_open)
        self._open_channel()
        if queue := self._config.queue:
            self._ensure_queue(queue)
        self._channel.add_on_return_callback(lambda _channel, _how, _about, body: self._returned.add(body))
        self._call(self._channel.confirm_delivery, self._confirm)

    def is_alive(self) -> bool:
        """Takes in what arrived while the connection was idle."""
        for _ in range(3):  # a read, its callbacks, and the end of the stream
            self._turn(0)
        return self._failure is None and bool(self._channel.is_open)

    def publish(self, messages: list[Message]) -> None:
        self._deadline = time.monotonic() + self._config.timeout
        self._bind_keys(messages)
        for message in messages:
            self._published += 1
            self._unconfirmed[self._published] = message
            properties = pika.BasicProperties(
                content_type="application/json",
                delivery_mode=_PERSISTENT,
                message_id=message.event["cursor"],
                type=message.event["type"],
                app_id="jobyard",
            )
            exchange, key = self._config.exchange or "", self._routing_key(message)
            self._channel.basic_publish(exchange, key, message.json, properties, mandatory=True)
        self._wait(lambda: not self._unconfirmed)
        for message in messages:
            if message.json in self._returned:
                key = self._routing_key(message)
                advice = "bind one to the exchange, or leave such events out with `where`"
                raise SinkError(f"{self._name} has no queue for the routing key {key}; {advice}")
            if not message.is_delivered:
                raise SinkError(f"{self._name} refused an event; its queue may be full")

    def _bind_keys(self, messages: list[Message]) -> None:
        """On a direct exchange `#` is no wildcard, and a client cannot ask an exchange for its type."""
        config = self._config
        if config.queue and config.exchange and not config.routing_key:
            for key in set(map(self._routing_key, messages)) - self._bound_keys:
                self._call(self._channel.queue_bind, config.queue, config.exchange, key)
                self._bound_keys.add(key)

    def close(self) -> None:
        connection = self._connection
        if connection and not connection.is_closed:
            with contextlib.suppress(AMQPError):  # it is closing already
                connection.close()
            if not self._has_closed():
                # pika has no public way to drop a broker that is silent; its own heartbeat check does this.
                connection._terminate_stream(TimeoutError())
                self._has_closed()
        self._loop.deactivate_poller()
        self._loop.close()

    def _has_closed(self) -> bool:
        deadline = time.monotonic() + _GOODBYE_SECONDS
        while not self._connection.is_closed and time.monotonic() < deadline:
            self._turn(_TICK_SECONDS)
        return bool(self._connection.is_closed)

    def _routing_key(self, message: Message) -> str:
        config, event = self._config, message.event
        if not config.exchange:
            return str(config.queue)
        return config.routing_key or f"{event['source']}.{event['type']}"

    def _open_channel(self) -> None:
        self._channel = self._connection.channel()
        self._channel.add_on_close_callback(self._fail)
        self._wait(lambda: self._channel.is_open)

    def _ensure_queue(self, queue: str) -> None:
        """One that exists is used as it is: to declare it with other arguments would be refused."""
        try:
            self._call(self._channel.queue_declare, queue, passive=True)
        except SinkError:
            if not isinstance(self._failure, ChannelClosedByBroker) or self._failure.reply_code != _NOT_FOUND:
                raise
            self._failure = None
            self._open_channel()
            self._call(self._channel.queue_declare, queue, durable=True)
        if exchange := self._config.exchange:
            self._call(self._channel.queue_bind, queue, exchange, self._config.routing_key or "#")

    def _confirm(self, frame: Any) -> None:
        """A message that no queue took is returned first, and then acknowledged all the same."""
        last = frame.method.delivery_tag
        for tag in [tag for tag in self._unconfirmed if tag <= last] if frame.method.multiple else [last]:
            if message := self._unconfirmed.pop(tag, None):
                is_taken = isinstance(frame.method, pika.spec.Basic.Ack)
                message.is_delivered = is_taken and message.json not in self._returned

    def _block(self, reason: str | None) -> None:
        self._blocked_for = reason

    def _fail(self, _: object, error: BaseException | str) -> None:
        self._failure = self._failure or (OSError(error) if isinstance(error, str) else error)

    def _call(self, method: Callable[..., object], *arguments: Any, **options: Any) -> None:
        replies: list[object] = []
        method(*arguments, callback=replies.append, **options)
        self._wait(lambda: replies and not self._failure)

    def _wait(self, is_done: Callable[[], object]) -> None:
        while not is_done():
            self._check_open()
            if time.monotonic() >= self._deadline:
                if self._blocked_for:
                    raise SinkError(f"{self._name} takes no messages for now: {self._blocked_for}")
                raise no_answer(self._name, self._config.timeout)
            if self._failure:
                raise SinkError(f"cannot send to {self._name}: {_cause(self._failure)}")
            self._turn(_TICK_SECONDS)

    def _turn(self, seconds: float) -> None:
        timer = self._loop.call_later(seconds, lambda: None)
        self._loop.poll()
        self._loop.process_timeouts()
        self._loop.remove_timeout(timer)


def _parameters(config: AmqpConfig, url: SplitResult) -> pika.ConnectionParameters:
    host, is_secure = str(url.hostname), url.scheme == "amqps"
    password = reveal(config.password) if config.password else unquote(url.password or "guest")
    return pika.ConnectionParameters(
        host,
        url.port or (5671 if is_secure else 5672),
        unquote(url.path[1:]) or "/",
        pika.PlainCredentials(unquote(url.username or "guest"), password),
        ssl_options=pika.SSLOptions(tls_context(config.ca_file), host) if is_secure else None,
        # Nothing would answer heartbeats between deliveries. TCP's probes keep a firewall from forgetting us.
        heartbeat=0,
        tcp_options={"TCP_KEEPIDLE": 60},
        socket_timeout=config.timeout,
        stack_timeout=config.timeout + 1,
        client_properties={"connection_name": f"jobyard sink {config.name}"},
    )


def _cause(error: Any) -> str:
    """The innermost of pika's wrapped errors."""
    while True:
        if isinstance(error, IncompatibleProtocolError):
            return "it did not answer in AMQP; check the port, and whether it wants amqps"
        if text := getattr(error, "reply_text", None) or getattr(error, "strerror", None):
            return str(text)
        inner = getattr(error, "exceptions", None) or [getattr(error, "exception", None), *error.args]
        if not (errors := [each for each in inner if isinstance(each, BaseException)]):
            return str(error) or type(error).__name__
        error = errors[-1]
