"""The campaign's job. Every byte that it writes depends on all of its state.

usage: churn.py SEED WAY [SOCKET]. At each stage it calls the socket, and goes on when that hangs up.
"""

import _socket  # `socket` and `json` would double the time of a start
import os
import sys
import time
from _blake2 import blake2b

ROWS, EVERY, WEIGHTS = 16, 4, 3


def call(stage, row=0):
    if len(sys.argv) > 3:
        line = _socket.socket(_socket.AF_UNIX)
        line.connect(sys.argv[3])
        line.send(f"{stage} {row} {os.getpid()}".encode())
        line.recv(1)
        line.close()


def read(name):
    with open(name, "rb") as file:
        return file.read()


def write(name, mode, data, offset=0):
    with open(name, mode) as file:
        file.seek(offset)
        file.write(data)


def checkpoint(way, row):
    call("saving", row)
    if way == "exit":
        sys.exit(85)
    elif way == "save":
        import jobyard

        try:
            jobyard.checkpoint()
        except (OSError, jobyard.JobyardError):  # the disk is full, or the runner is dead
            call("unsaved", row)
        else:
            call("saved", row)


def main(seed, way):
    call("starting")
    if os.path.exists("state"):
        done, offset = map(int, read("state").split())
    else:
        done = offset = 0
        write("table.bin", "wb", b"")
        os.makedirs("weights", exist_ok=True)
        for number in range(WEIGHTS):
            write(f"weights/{number}", "ab", seed.encode())
    call("started", done)
    for row in range(done + 1, ROWS + 1):
        names = sorted(os.listdir("weights"))
        digest = blake2b(b"".join(name.encode() + read(f"weights/{name}") for name in names)).digest()
        os.unlink(f"weights/{min(names, key=int)}")
        write(f"weights/{row + WEIGHTS}", "ab", digest * (1 + digest[0]))
        line = f"{row} {digest.hex()[: digest[1] % 100]}\n"
        write("out.txt", "ab", line.encode())
        write(f"part-{row // 3}.txt", "ab", line.encode())
        write("table.bin", "r+b", digest * digest[2], offset)
        offset += len(digest) * digest[2]
        write("state", "wb", b"%d %d" % (row, offset))
        for stream in (sys.stdout, sys.stderr):
            print(stream.name, line, end="", file=stream, flush=True)
        call("running", row)
        time.sleep(0.002)
        if row % EVERY == 0:
            checkpoint(way, row)
    write("out.txt", "ab", b"end\n")
    call("ending", ROWS)


main(*sys.argv[1:3])
