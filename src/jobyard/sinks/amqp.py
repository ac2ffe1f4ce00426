"""Publishes each event as a persistent message, and waits for the broker to confirm it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jobyard.config.sinks import AmqpConfig

from .sink import Message, Sink, SinkError

if TYPE_CHECKING:
    from .broker import Broker


class AmqpSink(Sink):
    def __init__(self, config: AmqpConfig) -> None:
        super().__init__()
        self._config = config
        self._broker: Broker | None = None

    def _send(self, messages: list[Message]) -> None:
        try:
            from .broker import Broker
        except ModuleNotFoundError:
            advice = "run `pip install 'pika<2'`, then `jobyard daemon restart`"
            raise SinkError(f"an amqp sink needs the pika package; {advice}") from None
        try:
            if self._broker and not self._broker.is_alive():  # brokers restart, and drop idle connections
                self._disconnect()
            if not self._broker:
                self._broker = Broker(self._config, self._check_open)
                self._broker.connect()
            self._broker.publish(messages)
        except SinkError:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        if self._broker:
            self._broker.close()
        self._broker = None
