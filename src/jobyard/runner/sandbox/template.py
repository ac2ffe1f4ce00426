"""Forks a spare runner for each request of the keeper's on descriptor 3; see spares.py."""

from __future__ import annotations

import gc
import importlib
import os
import socket

from .. import system
from ..handoff import FORMAT, ORDERS, RECEIPT
from . import main as runner


def main() -> None:
    importlib.import_module("..checkpoint.session", __package__)
    system.load_prctl()
    gc.freeze()  # or each runner's collector would copy the pages that it shares
    requests = socket.socket(fileno=ORDERS)
    while True:
        version, files, _, _ = socket.recv_fds(requests, 16, 2)
        if version != b"%d" % FORMAT or len(files) != 2:
            return
        if not (child := os.fork()):
            break
        for descriptor in files:
            os.close(descriptor)
        if os.waitpid(child, 0)[1]:
            return
    if os.fork():
        os._exit(0)  # so that the keeper adopts the spare
    requests.detach()
    _become_runner(*files)


def _become_runner(orders: int, receipt: int) -> None:
    for descriptor, place in ((orders, ORDERS), (receipt, RECEIPT)):
        os.dup2(descriptor, place)
        os.close(descriptor)
    os.setsid()
    try:
        os.write(ORDERS, b"%d" % os.getpid())
        given = runner.read_orders()
    except (OSError, ValueError):  # it was not needed
        os._exit(0)
    os.environ[system.TAG_VARIABLE] = given["environment"][system.TAG_VARIABLE]
    runner.carry_out(given)
