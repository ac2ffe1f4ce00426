"""A program that checkpoints once, writes on past that, and waits to be interrupted."""

from . import RUNNING, lines_of, until

COUNTER = """
import os, sys, time
first = int(open("state").read()) if os.path.exists("state") else 0
with open("resumed", "a") as file:
    print(first, file=file)
for number in range(first, 10):
    if number == 5 and not first:
        with open("state", "w") as file:
            file.write("5")
        sys.exit(85)
    if number == 8:
        open("waiting", "w").close()
        while not os.path.exists("open"):
            time.sleep(0.02)
    with open("counts", "a") as file:
        print(number, file=file)
    print(number, flush=True)
"""
COUNTED = "".join(f"{number}\n" for number in range(10))
_OPTIONS = ("--checkpoint-exit-code", 85, "--checkpoint-file", "state", "--checkpoint-output", "counts")


def start_counter(yard, *options):
    """Returns its id, once it has written past its checkpoint."""
    (yard.work / "counter.py").write_text(COUNTER)
    job = int(yard("run", *_OPTIONS, *options, "--", "/usr/bin/python3", "counter.py").stdout)
    until((yard.work / "waiting").exists)
    yard.reaches(job, RUNNING)
    return job


def finish_counter(yard, job, seconds=30):
    """Waits for its second attempt, and checks that the whole gave what one run gives."""
    until(lambda: yard.ad(job)["NumJobStarts"] == 2, seconds)
    (yard.work / "open").touch()
    yard("wait", job)
    assert yard("logs", job).stdout == (yard.work / "counts").read_text() == COUNTED
    assert lines_of(yard.work / "resumed") == ["0", "5", "5"]
