"""Plays a container runtime's client, beside a file `calls` to which it adds each command line.

A "container" is a file named after it. Like one of Docker's, it outlasts the client and yields only to `rm`.
"""

import json
import os
import signal
import sys
from pathlib import Path

here, words = Path(sys.argv[0]).parent, sys.argv[1:]
with open(here / "calls", "a") as calls:
    print(json.dumps({"words": words, "environment": dict(os.environ)}), file=calls)
if words[0] == "rm":
    (here / words[-1]).unlink(missing_ok=True)
elif "stubborn" in words:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    (here / words[words.index("--name") + 1]).touch()
    signal.pause()
elif "absent" in words:
    print("docker: Error response from daemon: no such image", file=sys.stderr)
    sys.exit(125)
elif "docker://unstartable" in words:
    print("\x1b[91mERROR  : Failed to create user namespace\n\x1b[0m", end="", file=sys.stderr)
    sys.exit(1)
elif "failing" in words:
    sys.exit(125)
