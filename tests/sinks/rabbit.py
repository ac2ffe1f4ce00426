"""Debian's RabbitMQ, with its own data and its own epmd, and every port on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import warnings

import pika
import psutil
from harness import is_alive, until
from sinks.receivers import free_port

SERVER = "/usr/lib/rabbitmq/bin/rabbitmq-server"
PASSWORD = "s3cr/t@word"


class Rabbit:
    def __init__(self, directory):
        assert os.path.exists(SERVER), "run .ci/install-rabbitmq"
        self.port, self._directory, self._server = free_port(), directory, None
        self.url = f"amqp://ada:s3cr%2Ft%40word@127.0.0.1:{self.port}"
        (directory / "plugins").write_text("[].")
        (directory / "rabbitmq.conf").write_text(
            f"listeners.tcp.default = 127.0.0.1:{self.port}\ndefault_user = ada\ndefault_pass = {PASSWORD}\n"
        )
        self._env = {
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(directory),
            "RUNNING_UNDER_SYSTEMD": "true",  # so that the script becomes the broker, not its parent
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(directory / "none"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(directory / "none.config"),
            "RABBITMQ_CONFIG_FILE": str(directory / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(directory / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(directory / "data"),
            "RABBITMQ_LOG_BASE": str(directory / "log"),
        }
        self._epmd = self._spawn("epmd")

    def _spawn(self, program):
        with open(self._directory / "output", "ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            return subprocess.Popen([program], env=self._env, cwd=self._directory, process_group=0, **streams)

    def start(self):
        self._server = self._spawn(SERVER)
        until(self._is_listening, 100)

    def _is_listening(self):
        assert self._server.poll() is None, (self._directory / "output").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def processes(self):
        server = psutil.Process(self._server.pid)
        return [server, *server.children(recursive=True), psutil.Process(self._epmd.pid)]

    @contextlib.contextmanager
    def frozen(self):
        os.killpg(self._server.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self._server.pid, signal.SIGCONT)

    def kill(self):
        processes = self.processes()[:-1]
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._server.wait()
        until(lambda: not any(is_alive(process.pid) for process in processes))

    @contextlib.contextmanager
    def channel(self):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of pika 2
            connection = pika.BlockingConnection(pika.URLParameters(self.url))
        with connection:
            yield connection.channel()

    def take(self, queue):
        """Empties the queue, and gives each message's routing key, properties and event."""
        taken = []
        with self.channel() as channel:
            while (got := channel.basic_get(queue, auto_ack=True))[0]:
                taken.append((got[0].routing_key, got[1], json.loads(got[2])))
        return taken

    def events(self, queue):
        return [event for _, _, event in self.take(queue)]

    def close(self):
        if self._server and self._server.poll() is None:
            self.kill()
        self._epmd.kill()
        self._epmd.wait()
