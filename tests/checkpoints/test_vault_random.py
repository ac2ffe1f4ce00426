"""Seeded runs: real kills while saving and resuming, and a model of which generation must come back."""

import os
import random
import shutil
import signal
import sys
import traceback

import pytest
from harness.vaults import Job, append, picture

_STEPS = 5


def run_steps(job):
    """A program that reads its state, so any inexact resume shows in its files."""
    state = job.root / "state"
    for step in range(int(state.read_text()) + 1, _STEPS + 1):
        append(job.root / "rows", f"row {step}\n".encode() * 50_000)
        append(job.stdout, f"step {step}\n".encode())
        (job.root / "parts").mkdir(exist_ok=True)
        with open(job.root / "parts" / str(step), "x") as part:
            part.write(str(step))
        if step > 2:
            (job.root / "parts" / str(step - 2)).unlink()
        state.write_text(str(step))
        job.save()


def new_job(folder, is_sandbox):
    job = Job(folder, is_sandbox, files=["state", "parts"], outputs=["rows"], most_restarts=1000)
    for name, text in {"state": "0", "rows": "header\n"}.items():
        ((job.inputs if is_sandbox else job.root) / name).write_text(text)
    return job


def die_after(calls):
    """Kills this process before its so-manyth call that goes to the system."""

    def count(frame, event, function):
        nonlocal calls
        if event == "c_call" and function.__module__ == "posix" and function is not os.fspath:
            calls -= 1
            if calls < 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("is_sandbox", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_kills_at_any_moment_leave_the_result_exact(tmp_path, is_sandbox, seed):
    calm, job = new_job(tmp_path / "calm", is_sandbox), new_job(tmp_path / "killed", is_sandbox)
    calm.start()
    run_steps(calm)
    chance = random.Random(seed)
    for kills in range(1000):
        calls = chance.randrange(100 + 25 * kills)
        if not (pid := os.fork()):
            try:
                job.attempt = kills
                die_after(calls)
                job.start()
                assert not job.given_up()
                run_steps(job)
                os._exit(0)
            except BaseException:
                sys.setprofile(None)
                traceback.print_exc()
                os._exit(1)
        if (code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) != -signal.SIGKILL:
            break
    assert code == 0 and kills > 5
    assert (picture(job.root), job.stdout.read_text()) == (picture(calm.root), calm.stdout.read_text())
    assert len(list(job.directory.glob("generation-[1-9]*"))) <= 3


def meddle(job, chance):
    """One thing that a program might do to its files."""
    path = job.root / "s" / "/".join(chance.choices("abc", k=chance.randint(1, 3)))
    action = chance.choice(["write", "write", "mkdir", "link", "remove", "chmod", "append", "say"])
    if action in ("append", "say"):
        output = job.stdout if action == "say" else job.root / f"{chance.randrange(3)}.rows"
        append(output, chance.randbytes(9))
    elif action == "chmod":
        if path.is_file():
            path.chmod(chance.choice([0o600, 0o755, 0o444]))
    else:
        for part in (*reversed(path.parents[: len(path.relative_to(job.root).parts) - 1]), path):
            if part.is_symlink() or part.is_file():
                part.unlink()
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if action == "write":
            path.write_bytes(chance.randbytes(chance.randrange(20)))
        elif action == "mkdir":
            path.mkdir()
        elif action == "link":
            path.symlink_to(chance.choice(["a", "../b", "nowhere"]))


@pytest.mark.parametrize("is_sandbox", [False, True])
@pytest.mark.parametrize("seed", range(int(os.environ.get("JOBYARD_TEST_SEEDS", "6"))))
def test_a_resume_gives_the_newest_whole_generation(tmp_path, is_sandbox, seed):
    chance = random.Random(seed)
    job = Job(tmp_path, is_sandbox, files=["s"], outputs=["*.rows"], keep=chance.randint(1, 3))
    root, job.root = job.root, job.inputs if is_sandbox else job.root
    for _ in range(chance.randrange(15)):
        meddle(job, chance)
    job.root = root
    job.stdout.touch()
    job.start()
    pictures, kept, spoilt = {0: (picture(job.root), b"")}, [], set()
    for _ in range(100):
        action = chance.random()
        if action < 0.7:
            meddle(job, chance)
        elif action < 0.83:
            generation = job.vault.save(1)
            pictures[generation.number] = picture(job.root), job.stdout.read_bytes()
            kept = [*kept, generation.number][-job.plan["keep"] :]
        elif action < 0.9 and kept:
            spoilt.add(number := chance.choice(kept))
            files = sorted(job.directory.glob(f"generation-{number}/**/*"))
            append(chance.choice([file for file in files if file.is_file() and file.suffix != ".rows"]), b"!")
        else:
            lost = []
            while kept and kept[-1] in spoilt:
                lost.append(kept.pop())
            number = job.start()
            assert (number, list(job.given_up())) == (kept[-1] if kept else 0, lost)
            assert (picture(job.root), job.stdout.read_bytes()) == pictures[number]
