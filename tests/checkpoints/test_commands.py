"""`jobyard checkpoint`, `jobyard.checkpoint()`, their events, and the example."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import JOBYARD, lines_of, until
from logs.samples import htcondor_reads

EXAMPLE = Path(__file__).parents[2] / "examples/checkpoint"
SAVE = f"{JOBYARD} checkpoint save"
UNTIL_OPENED = "until [ -e gate.open ]; do sleep 0.02; done"
FIRST_ATTEMPT_STAYS = "[ $JOBYARD_ATTEMPT != 1 ] || { touch staying; sleep 100; }"


def python(yard, script, *options, code=0):
    return yard(
        "run", "--wait", "--checkpoint-output", "*.txt", *options, sys.executable, "-c", script, code=code
    )


def test_saving_outside_a_job_says_what_to_do_and_starts_nothing(yard):
    refused = yard("checkpoint", "save", code=2)
    assert "--checkpoint-file" in refused.stderr and not refused.stdout
    script = "import jobyard\ntry: jobyard.checkpoint()\nexcept jobyard.InputError as error: print(error)"
    assert subprocess.check_output([sys.executable, "-c", script], env=yard.env, text=True) in refused.stderr
    assert yard.manager_pid() is None
    assert "--checkpoint-file" in yard("run", "--wait", JOBYARD, "checkpoint", "save", code=2).stderr


def test_mistakes(yard):
    for line, advice in {
        "": "save|request|list",
        "save 1": "checkpoint request",
        "list": "one id",
        "list 1 2": "one id",
        "list --all": "checkpoint request",
        "list x": "not a job id",
        "request": "--all",
    }.items():
        assert advice in yard("checkpoint", *line.split(), code=2).stderr, line
    for action in ("list", "request"):
        assert "there is no job 5.1" in yard("checkpoint", action, "5.1", code=1).stderr


def test_save_prints_nothing_and_list_has_the_newest_first(yard):
    script = f"printf 12345 > state; {SAVE}; {SAVE}; {SAVE}; {UNTIL_OPENED}"
    yard.sh(script, "--checkpoint-file", "state", "--output", "all", "--error", "all")
    until(lambda: yard.ad(1).get("CheckpointNumber") == 3)
    kept = yard.json("checkpoint", "list", 1)
    assert kept == yard.client.checkpoints("1.0")
    assert [(each["job"], each["generation"], each["size"]) for each in kept] == [
        ("1.0", 3, 5),
        ("1.0", 2, 5),
    ]
    for row, each in zip(yard("checkpoint", "list", 1).stdout.splitlines()[1:], kept, strict=True):
        assert row.split()[:2] == ["1.0", str(each["generation"])] and row.endswith(f"5 B  {each['path']}")
        assert os.path.isdir(each["path"])
    yard.open("gate")
    yard("wait", 1)
    assert (yard.work / "all").read_text() == ""
    assert yard.json("checkpoint", "list", 1) == []
    assert "No checkpoints" in yard("checkpoint", "list", 1).stderr


def test_request(yard):
    yard.sh(f"trap '{SAVE}' USR1; touch ready; {UNTIL_OPENED}", "--checkpoint-file", "state")
    yard.sh("true", "--hold", "--checkpoint-file", "other")
    until((yard.work / "ready").exists)
    done = yard("checkpoint", "request", 1, 2, code=1)
    assert done.stdout == "1 job asked for a checkpoint\n" and "2 (held): only running jobs" in done.stderr
    until(lambda: yard.client.checkpoints(1))
    assert yard.client.request_checkpoint(all=True)["changed"] == 1
    until(lambda: len(yard.client.checkpoints(1)) == 2)


def test_python_flushes_every_file_that_is_open_for_writing(yard):
    script = """
import codecs, gc, io, os, sys, jobyard

class Lazy:
    __class__ = property(lambda self: sys.exit("woken"))

class Wrapper(io.IOBase):
    writable = lambda self: True
    def flush(self):
        if not self.closed and not below.tell():
            below.write(b"abc")

frozen = open("frozen.txt", "w")
gc.freeze()
below, wrapper, lazy = open("below.txt", "wb"), Wrapper(), Lazy()
binary, coded = open("binary.txt", "w+b"), codecs.open("coded.txt", "w", "utf-8")
closed, detached, read = open("closed", "w"), open("detached", "w"), open("frozen.txt")
closed.close(), detached.detach()
reader, writer = os.pipe()
os.close(reader)
broken = open(writer, "w")
binary.write(b"abc")
for file in (frozen, coded, broken, sys.stdout, sys.stderr):
    file.write("abc")
os._exit(40 + jobyard.checkpoint())
"""
    done = python(yard, script, code=41)
    assert done.stdout == "abc" and done.stderr.startswith("abc")
    assert [path.read_text() for path in yard.work.glob("*.txt")] == ["abc"] * 4


def test_a_failed_save_is_an_unavailable_error(yard):
    script = "import os, jobyard\nfull = open('/dev/full', 'w'); full.write('x')\ntry: jobyard.checkpoint()\n"
    script += "except jobyard.UnavailableError as error: print(error, flush=True); os._exit(0)"
    assert "cannot flush /dev/full" in python(yard, script).stdout
    assert "checkpoint" not in yard.events("1.0")
    options = "--checkpoint-file", "state", "--checkpoint-destination", "far"
    done = yard("run", "--wait", *options, "sh", "-c", f"rm -r far; touch far state; {SAVE}", code=3)
    assert "the checkpoint was not saved: " in done.stderr


def test_waiting_shows_each_line_once_across_a_resume(yard):
    script = f"[ -e state ] || {{ echo one; touch state; {SAVE}; }}; "
    script += f"[ $JOBYARD_ATTEMPT = 1 ] || sleep 1; echo two; {FIRST_ATTEMPT_STAYS}; echo three"
    waiting = yard.spawn("run", "--wait", "--checkpoint-file", "state", "sh", "-c", script)
    assert [waiting.stdout.readline(), waiting.stdout.readline()] == ["one\n", "two\n"]
    yard("vacate", 1)
    assert (waiting.stdout.read(), waiting.wait()) == ("three\n", 0)


@pytest.mark.parametrize("form", ["text", "xml", "json"])
def test_people_and_htcondor_can_read_the_events(yard, form, tmp_path):
    (yard.work / "job.sh").write_text(f"[ -e state ] || {{ touch state; {SAVE}; }}; {FIRST_ATTEMPT_STAYS}\n")
    yard.submit(f"shell = sh job.sh\ncheckpoint_files = state\nlog = job.log\nlog_format = {form}\nqueue\n")
    until((yard.work / "staying").exists)
    yard("checkpoint", "request", 1)
    until(lambda: "generic" in yard.events("1.0"))
    yard("vacate", 1)
    yard("wait", 1)
    lines = [line.split(None, 4)[3:] for line in yard("events", 1).stdout.splitlines()]
    saved, failed, resumed = (line[1] for line in lines if line[0] in ("checkpoint", "generic"))
    assert (saved, resumed) == ("generation 1 saved", "resumed from checkpoint 1")
    assert failed.startswith("no checkpoint was taken: ") and "SIGUSR1" in failed
    ads = htcondor_reads((yard.work / "job.log").read_bytes(), tmp_path)
    assert [ad["EventTypeNumber"] for ad in ads] == [0, 1, 3, 8, 4, 1, 8, 5]
    assert [ad["Info"] for ad in ads if "Info" in ad] == [failed, resumed]


def test_the_example_resumes_exactly(yard):
    yard.env["PATH"] = f"{Path(sys.executable).parent}:{yard.env['PATH']}"
    whole, evicted = (shutil.copytree(EXAMPLE, yard.work / name) for name in ("whole", "evicted"))
    for home, pause in ((evicted, 0.03), (whole, 0)):
        done = yard("submit", "walk.sub", f"arguments=--steps 100 --pause {pause}", cwd=home)
        assert done.stderr == ""
        if home == evicted:
            until(lambda: len(lines_of(evicted / "walk.csv")) > 22)
            yard.client.vacate(1)
    yard("wait", 1, 2)
    assert "resumed from checkpoint" in yard("events", 1).stdout
    assert len(lines_of(whole / "walk.csv")) == 100
    for name in ("walk.csv", "walk.out", "walk.err"):
        assert (evicted / name).read_bytes() == (whole / name).read_bytes()
