"""What a node is given: a batch script that holds none of the job's text, and orders that hold all of it."""

from __future__ import annotations

import os
import shlex
import sys

from jobyard.config.engines import EngineConfig
from jobyard.runner.node import layout

from .contract import Shipment
from .depot import Depot

_BOOT = "import sys; sys.path.append(sys.argv[1]); from jobyard.runner.node.main import main; main()"


def python_choice(config: EngineConfig) -> str:
    """Shell that sets $python. Ours comes first: it is new enough, and the bundle is compiled for it."""
    if config.python:
        return f"python={shlex.quote(config.python)}"
    return f'python={shlex.quote(os.path.realpath(sys.executable))}; [ -x "$python" ] || python=python3'


def batch_script(config: EngineConfig, depot: Depot, token: str, index: str) -> str:
    """`index` is shell for the task's number."""
    folder = depot.folder(token)
    words = shlex.join(["-I", "-S", "-X", "utf8", "-c", _BOOT, depot.runner, folder])
    lines = [
        "#!/bin/bash -l" if config.setup else "#!/bin/sh",  # `module` is set up by the login files
        f"exec >>{shlex.quote(f'{folder}/{layout.LOG}')} 2>&1 </dev/null",
        *([config.setup] if config.setup else []),
        python_choice(config),
        f'exec "$python" {words} "{index}"',
    ]
    return "\n".join(lines) + "\n"


def orders_of(shipment: Shipment) -> bytes:
    wall_seconds = shipment.request.seconds if shipment.request.checkpoints else 0
    launches = [{**task.launch, "wall_seconds": wall_seconds or None} for task in shipment.tasks]
    return layout.encode_orders([task.attempt for task in shipment.tasks], launches)
