"""A job that writes numbered rows, and knows nothing of cutting files back. See `Job` in conftest.py.

usage: rows.py CONTROL_DIRECTORY, which has settings.json and takes the job's reports.
"""

import json
import os
import signal
import subprocess
import sys
import time

control = sys.argv[1]
with open(f"{control}/settings.json") as file:
    settings = json.load(file)
attempt = os.environ["JOBYARD_ATTEMPT"]
requests = []


def report(name, text=""):
    with open(f"{control}/{name}", "a") as file:
        file.write(f"{text}\n")


def write(row):
    global offset
    line = settings["format"].format(row=row, run=run)
    if attempt == "1" and row > settings["long_after"]:
        line = line.replace("\n", " and much more" * 9 + "\n")
    with open("out.txt", "r+" if settings["seeks"] else "a") as file:
        file.seek(offset)
        offset += file.write(line)
    for stream in (sys.stdout, sys.stderr):
        print(line, end="", file=stream, flush=True)
    if settings["parts"]:
        os.makedirs("parts", exist_ok=True)
        with open(f"parts/{row}.part", "x") as file:
            file.write(line)


def checkpoint(row):
    with open("state", "w") as file:
        file.write(f"row {row} offset {offset}")
    if settings["way"] == "exit":
        sys.exit(85)
    elif settings["way"] == "command":
        subprocess.run([settings["jobyard"], "checkpoint", "save"], check=True)
    else:
        import jobyard

        jobyard.checkpoint()


def stay(row):
    """Until it is evicted or let go."""
    report(f"staying-{attempt}", os.getpid())
    while not os.path.exists(f"{control}/go-{attempt}"):
        if requests:
            report("requests", requests.pop())
            if settings["answers"]:
                checkpoint(row)
        time.sleep(0.01)


for name in settings["catches"]:
    signal.signal(signal.Signals[name], lambda number, _: requests.append(signal.Signals(number).name))
done = offset = 0
if os.path.exists("state"):
    with open("state") as file:
        done, offset = map(int, file.read().split()[1::2])
elif settings["seeks"]:
    open("out.txt", "w").close()
report("starts", done)
with open(f"{control}/starts") as file:
    run = len(file.readlines())
for row in range(done + 1, settings["rows"] + 1):
    write(row)
    if settings["stays"].get(attempt) == row:
        stay(row)
    if row in settings["saves"] and int(attempt) not in settings["careless"]:
        checkpoint(row)
sys.exit(settings["codes"].get(attempt, 0))
