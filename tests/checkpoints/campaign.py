"""Rounds of random faults. A round is one run of churn.py that suffers at least one.

The seed fixes each round's job and faults. Several rounds share a yard, so each also suffers the others'
kills of the keeper and the manager, and their full disks, at whatever point it has reached.
"""

import collections
import contextlib
import functools
import os
import random
import select
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from harness import COMPLETED, HELD, until
from harness.resuming import advance, files_in, freeze, notes

from jobyard import UnavailableError

AT_ONCE = 6
PROGRAM = Path(__file__).with_name("churn.py")
OUTPUTS = "out.txt, table.bin, part-*.txt"
HEADER = b"written before the job\n"
FAULTS = {"kill job": 5, "kill runner": 6, "vacate": 2, "kill keeper": 1.5, "kill manager": 1, "damage": 6}
DAMAGE = ("flip", "cut", "delete", "delete generation", "delete all", "hide", "cut output", "flip output")
MOST_STEPS = {"saving": 30, "restoring": 60}  # about as many as there are uses of files in each
_GONE = (psutil.NoSuchProcess, ProcessLookupError)


class Campaign:
    """`disk`, if given, is a small one that has the yard and `root`, and is filled now and then."""

    def __init__(self, yard, root, seed, disk=None):
        yard.configure("gpus = []", cpus=AT_ONCE)
        self.yard, self.root, self.seed, self.disk = yard, root, seed, disk
        self.faults = FAULTS | ({"fill disk": 2} if disk else {})
        self.counts, self.failures = collections.Counter(), []
        self.fills_begun = self.fills_ended = 0
        self._counting, self._filling = threading.Lock(), threading.Lock()
        self.reference = functools.cache(self._run_uninterrupted)

    def run(self, rounds):
        self.yard.client.daemon_start()
        for variant in range(min(rounds, 2 * AT_ONCE)):
            self.reference(variant)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(self._play, range(rounds)))

    def _play(self, number):
        this = Round(self, number)
        try:
            problems = this.play()
        except Exception as error:
            problems = [repr(error)]
        self.count("rounds")
        if problems:
            self.failures.append(f"seed {self.seed}, round {number}: {problems} after {this.history}")
            print(self.failures[-1], self.yard("events", this.job, code=None).stdout, sep="\n", flush=True)

    def count(self, name, amount=1):
        with self._counting:
            self.counts[name] += amount

    def _run_uninterrupted(self, variant):
        home = self.yard.work / f"reference-{variant}"
        home.mkdir()
        (home / "out.txt").write_bytes(HEADER)
        with open(home / "stdout", "w") as out, open(home / "stderr", "w") as err:
            command = [sys.executable, PROGRAM, str(variant), "never"]
            subprocess.run(command, cwd=home, stdout=out, stderr=err, check=True)
        return results_in(home)

    def ask(self, method, *arguments):
        """Rides through a full disk and the death of the manager."""

        def answer():
            with contextlib.suppress(UnavailableError):
                return [getattr(self.yard.client, method)(*arguments)]

        return until(answer, seconds=60)[0]

    @contextlib.contextmanager
    def full_disk(self, spare):
        with self._filling, open(self.disk / "filler", "wb", buffering=0) as filler:
            self.fills_begun += 1
            try:
                with contextlib.suppress(OSError):
                    while filler.write(bytes(1 << 20)):
                        pass
                filler.truncate(max(0, filler.tell() - spare))
                yield
            finally:
                filler.truncate(0)
                self.fills_ended += 1


def results_in(home):
    return {path.name: path.read_bytes() for path in home.iterdir() if path.is_file()}


class Round:
    def __init__(self, campaign, number):
        self.campaign, self.ask, self.count = campaign, campaign.ask, campaign.count
        self.chance = chance = random.Random(f"{campaign.seed} {number}")
        self.variant = number % (2 * AT_ONCE)
        self.folder = campaign.root / str(number)
        self.home, self.store = self.folder / "home", self.folder / "store"
        self.address = campaign.yard.work / f"{number}.sock"
        self.is_sandbox, self.way = chance.random() < 0.5, chance.choice(["exit", "save"])
        self.has_destination, self.keep = chance.random() < 0.3, chance.choice([1, 2, 2, 3])
        self.outputs = OUTPUTS
        kinds = chance.choices(list(campaign.faults), list(campaign.faults.values()), k=chance.randint(1, 3))
        self.plan = sorted(self._plan(kind) for kind in kinds)
        self.history, self.hidden, self.setbacks = [], [], []
        self.safe_row = 0  # of the last checkpoint that the job knows to be whole
        self.fills_before_saving = 0

    def _plan(self, kind):
        """The row from which the fault is due, what it is, and when it strikes."""
        moments = {"damage": ["running"], "kill job": ["running", "saving"]}
        moment = self.chance.choice(moments.get(kind, ["running", "saving", "restoring"]))
        return self.chance.randint(5 if kind == "damage" or moment == "restoring" else 1, 16), kind, moment

    def play(self):
        """Returns what went wrong."""
        with socket.socket(socket.AF_UNIX) as self.listener:
            self.listener.bind(str(self.address))
            self.listener.listen(16)
            self._submit()
            try:
                problems = self._follow() + self.setbacks
            except BaseException:
                self.ask("rm", self.job)
                raise
        if not self.history:
            problems.append("no fault struck")
        expected, found = self.campaign.reference(self.variant), results_in(self.home)
        if differing := sorted(name for name in expected | found if expected.get(name) != found.get(name)):
            self.count("mismatches")
            problems.append(f"differs: {' '.join(differing)}")
        self.count("attempts", self.ask("show", self.job)["NumJobStarts"])
        self.count("generations given up", len(self._notes("given-up")))
        self.count("saves that failed", len(self._notes("failed")))
        if problems:
            return problems
        until(lambda: not self.spool.exists())
        shutil.rmtree(self.folder)
        return []

    def _submit(self):
        self.home.mkdir(parents=True)
        self.store.mkdir()
        until(lambda: self._has_written(self.home / "out.txt", HEADER))
        commands = {
            "executable": sys.executable,
            "transfer_executable": False,
            "arguments": f"-I{'S' * (self.way == 'exit')} {PROGRAM} {self.variant} {self.way} {self.address}",
            "initialdir": self.home,
            "output": "stdout",
            "error": "stderr",
            "max_retries": 50,
            "checkpoint_keep": self.keep,
            "should_transfer_files": "YES" if self.is_sandbox else "NO",
        }
        if self.is_sandbox:
            commands["transfer_input_files"] = "out.txt"
        if not self.is_sandbox or self.chance.random() < 0.5:
            commands |= {"checkpoint_files": "state, weights", "checkpoint_outputs": self.outputs}
        if self.way == "exit":
            commands["checkpoint_exit_code"] = 85
        if self.has_destination:
            commands["checkpoint_destination"] = self.store
        file = self.address.with_suffix(".sub")
        file.write_text("".join(f"{name} = {value}\n" for name, value in commands.items()) + "queue\n")
        self.job = f"{self.ask('submit', file)[0]}.0"
        self.spool = self.campaign.yard.home / f"spool/checkpoint-{self.job}-0"
        self.count(f"rounds in a {'sandbox' if self.is_sandbox else 'shared directory'}, by {self.way}")

    @staticmethod
    def _has_written(path, data):
        with contextlib.suppress(OSError):
            return path.write_bytes(data)

    def _notes(self, kind):
        return notes(self.campaign.yard, self.job, kind)

    def _is_called(self, seconds=0):
        return bool(select.select([self.listener], [], [], seconds)[0])

    def _follow(self):
        stage, deadline = "", time.monotonic() + 90
        while time.monotonic() < deadline:
            if self._is_called(0.03 if stage == "ending" else 0.4):
                with self.listener.accept()[0] as call:
                    if words := call.recv(100).decode().split():
                        stage, row, pid = words[0], int(words[1]), int(words[2])
                        self._note_progress(stage, row)
                        self._strike_if_due(call, stage, row, pid)
            elif (ad := self.ask("show", self.job))["JobStatus"] == COMPLETED:
                return [] if ad.get("ExitCode") == 0 else ["it failed"]
            elif ad["JobStatus"] == HELD:
                is_full = self.campaign.disk and "No space left" in ad["HoldReason"]
                assert is_full or "its keeper died soon" in ad["HoldReason"], ad["HoldReason"]
                self.count(f"holds with code {ad['HoldReasonCode']}")
                self.ask("release", self.job)
        raise TimeoutError(self.ask("why", self.job))

    def _note_progress(self, stage, row):
        """A job that always began again would be exact too, so lost work counts as a failure."""
        if stage == "saving":
            self.fills_before_saving = self.campaign.fills_ended
        elif stage == "saved":
            self.safe_row = row
        elif stage == "started":
            for away, path in self.hidden:
                with contextlib.suppress(OSError):
                    away.rename(path)
            self.hidden = []
            if row < self.safe_row:
                self.setbacks.append(f"went back from row {self.safe_row} to {row}")
            # After a checkpoint exit, the program starts again even if there was no room to save.
            if self.way == "save" or self.campaign.fills_begun == self.fills_before_saving:
                self.safe_row = row

    def _strike_if_due(self, call, stage, row, pid):
        if not self.plan or stage not in ("running", "saving", "ending"):
            return
        due, kind, moment = self.plan[0]
        if stage == "ending":  # the last chance, so the first fault is one that always finds its victim
            kind, moment = kind if self.history else "kill runner", "running"
        elif row < due or (stage == "saving") != (moment == "saving"):
            return
        self.runner = None
        try:
            program = psutil.Process(pid)
            parent = program.parent()
            if not parent or "runner.sandbox." not in " ".join(parent.cmdline()):
                return  # another round's fault has come first
            self.runner = parent
            if kind == "damage":
                name = self._damage(program)
            else:
                name = f"{kind} while {self._reach(moment, call, stage, program)}"
                self._strike(kind, program)
        except _GONE:
            return
        finally:
            self._thaw()
        self.plan.pop(0)
        self.history.append(f"row {row}: {name}")
        self.count(name)

    def _thaw(self):
        if self.runner:
            with contextlib.suppress(*_GONE):
                self.runner.resume()

    def _reach(self, moment, call, stage, program):
        """Returns the moment that was reached. Unless that is "running", the runner is stopped in it."""
        everywhere = [self.spool, self.store, self.home]
        if moment == "saving":
            freeze(self.runner)
            call.close()
            first = everywhere
        elif moment == "restoring" and (first := self._generations()):
            self.runner.kill()
            self.runner = self._next_runner()
            freeze(self.runner)
        else:
            if stage != "ending":
                call.close()
                time.sleep(self.chance.uniform(0, 0.004))
            return "running"
        steps = [first] + [everywhere] * self.chance.randrange(MOST_STEPS[moment])
        return moment if all(advance(self.runner, roots, self._is_called) for roots in steps) else "running"

    def _next_runner(self):
        deadline = time.monotonic() + 5
        while (pid := self.ask("show", self.job).get("JobPid")) in (None, self.runner.pid):
            if time.monotonic() > deadline:  # it is held
                raise ProcessLookupError
            time.sleep(0.01)
        return psutil.Process(pid)

    def _generations(self):
        return [Path(kept["path"]) for kept in self.ask("checkpoints", self.job)]

    def _strike(self, kind, program):
        if kind == "kill job":
            program.kill()
        elif kind == "kill runner":
            self.runner.kill()
        elif kind == "vacate":
            self.ask("vacate", self.job)
        elif kind == "fill disk":
            with self.campaign.full_disk(spare=self.chance.choice([0, 0, 4096, 20_000])):
                self._thaw()
                self._is_called(self.chance.uniform(0.05, 0.2))
        else:
            status = self.ask("daemon_status")
            pids = status["keepers"] if kind == "kill keeper" else [status["pid"]]
            if not any(pids):
                raise ProcessLookupError
            psutil.Process(pids[0]).kill()

    def _damage(self, program):
        """The program is waiting for its call to end, and is killed before it can go on."""
        chance, generations = self.chance, self._generations()
        kind = chance.choice(DAMAGE)
        freeze(self.runner)
        try:
            if kind.endswith("output"):
                path = Path(program.cwd(), chance.choice(["table.bin", "part-0.txt"]))
                path = chance.choice([path, self.home / "stdout", self.home / "stderr"])
            else:
                folder = chance.choice(generations[:1] * 2 + generations)
                path = chance.choice(files_in(folder))
            self.safe_row = 0
            if kind.startswith("flip"):
                with open(path, "r+b", buffering=0) as file:
                    offset = chance.randrange(path.stat().st_size)
                    os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)
            elif kind.startswith("cut"):
                os.truncate(path, chance.randrange(path.stat().st_size))
            elif kind == "delete":
                path.unlink()
            elif kind == "hide":
                self.hidden.append((folder.rename(self.folder / f"hidden-{len(self.history)}"), folder))
            else:
                for each in generations if kind == "delete all" else [folder]:
                    shutil.rmtree(each)
        except (IndexError, ValueError, FileNotFoundError):  # nothing there, so try again at the next row
            raise ProcessLookupError from None
        finally:
            with contextlib.suppress(*_GONE):
                program.kill()
        return f"damage: {kind}"
