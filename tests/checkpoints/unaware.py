"""Knows nothing of checkpoints. It counts in memory, and waits at each stage for a file in CONTROL.

Its marks in CONTROL are directories, which no checkpoint takes for its own.
"""

import fcntl
import hashlib
import mmap
import os
import queue
import sys
import tempfile
import threading
import time

control = sys.argv[1]


def mark(name):
    os.mkdir(f"{control}/{name}.{os.urandom(8).hex()}")


def digest_each(questions, answers):
    digest = hashlib.sha256()
    while True:
        digest.update(questions.get())
        answers.put(digest.hexdigest().encode() + b"\n")


def create(name, flags):
    return os.open(name, os.O_CREAT | flags, 0o644)


mark("start")
pid = os.getpid()
questions, answers = queue.Queue(), queue.Queue()
threading.Thread(target=digest_each, args=(questions, answers), daemon=True).start()
appended = create("appended", os.O_WRONLY | os.O_APPEND)
written = create("written", os.O_WRONLY | os.O_TRUNC)
rewritten = create("rewritten", os.O_RDWR | os.O_TRUNC)
fcntl.flock(rewritten, fcntl.LOCK_EX)
with open("mapped", "w+b") as file:
    file.truncate(16)
    mapped = mmap.mmap(file.fileno(), 16)
deleted, name = tempfile.mkstemp(dir=".")
os.unlink(name)

for stage in (1, 2, 3, 4):
    for _ in range(5):
        questions.put(os.read(0, 3) + os.pread(rewritten, 99, 0) + os.pread(deleted, 9999, 0))
        row = answers.get()
        for descriptor in (1, 2, appended, written, deleted):
            os.write(descriptor, row)
        os.pwrite(rewritten, row, 0)
        mapped[stage] += 1
    if stage == 2:
        os.write(create("late", os.O_WRONLY | os.O_APPEND), row)
    mark(f"at-{stage}")
    while not os.path.exists(f"{control}/go-{stage}"):
        time.sleep(0.01)
assert os.getpid() == pid == int(os.readlink("/proc/self"))
