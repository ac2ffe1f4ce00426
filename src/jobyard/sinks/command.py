"""Runs a program for each batch, with one event a line on its standard input."""

import os

from jobyard.clerk.program import Program, ProgramError
from jobyard.config.sinks import CommandConfig

from .sink import Message, Sink, SinkError


class CommandSink(Sink):
    def __init__(self, config: CommandConfig) -> None:
        super().__init__()
        self._timeout = config.timeout
        environment = {**os.environ, "JOBYARD_HOME": config.directory, "JOBYARD_SINK": config.name}
        self._program = Program(config.command, config.directory, environment)

    def _send(self, messages: list[Message]) -> None:
        try:
            self._program.feed(b"".join(message.json + b"\n" for message in messages), self._timeout)
        except ProgramError as error:
            raise SinkError(str(error)) from None

    def _interrupt(self) -> None:
        self._program.kill()
