"""Delivers events to syslog, webhooks, commands and AMQP brokers."""

from jobyard.config.sinks import AmqpConfig, CommandConfig, SinkConfig, SyslogConfig, WebhookConfig

from .sink import Sink, SinkError

__all__ = ["Sink", "SinkError", "open_sink"]


def open_sink(config: SinkConfig) -> Sink:
    """Connects to nothing until the first delivery. Each kind is imported only if it is used."""
    match config:
        case SyslogConfig():
            from .syslog import SyslogSink

            return SyslogSink(config)
        case WebhookConfig():
            from .webhook import WebhookSink

            return WebhookSink(config)
        case CommandConfig():
            from .command import CommandSink

            return CommandSink(config)
        case AmqpConfig():
            from .amqp import AmqpSink

            return AmqpSink(config)
    raise TypeError(f"no sink is of the kind {config.kind}")
