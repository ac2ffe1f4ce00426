"""Deals out faults, and then lets the yard finish its work. The seed fixes their kinds and pauses."""

import contextlib
import json
import os
import random
import shutil
import signal
import time
from collections import Counter

import psutil
from harness import until

import jobyard

PATIENCE = 180
_MEAN_PAUSE = 0.25
_FAULTS_BETWEEN_BREATHS = 8
_WEIGHTS = {
    "kill the manager": 12,
    "kill a keeper": 12,
    "kill a clerk": 14,
    "kill a runner": 12,
    "cut off a subscriber": 16,
    "cut off a submitter": 14,
    "fill a disk": 12,
    "stop the manager": 2,
    "stop a keeper": 3,
    "kill everything": 3,
}


class Campaign:
    def __init__(self, stage, seed):
        self.stage = stage
        self.counts = Counter()
        self._plan, self._chance = random.Random(seed), random.Random(f"targets {seed}")
        self._testimony = stage.root / "testimony"
        self._full_for = 0

    def testify(self, what, **facts):
        with open(self._testimony, "ab", buffering=0) as file:
            file.write(b"\n" + json.dumps({"is": what, **facts}).encode())

    def awaits(self, text, since=None):
        """Waits for the testimony to gain this text."""
        with open(self._testimony, "rb") as file:
            start = os.fstat(file.fileno()).st_size if since is None else since

            def has_it():
                file.seek(start)
                return text.encode() in file.read()

            until(has_it, PATIENCE)

    def begin(self):
        for user, entry in self.stage.users.items():
            self.testify("user", user=user, uid=entry.pw_uid, directory=str(self.stage.work / user))
        self.stage.start()
        for user in self.stage.users:
            self.awaits(f'"kind":"lasting","token":"{user}-lasting"', 0)
            self.awaits(f'"token":"{user}-enduring","uid":{self.stage.users[user].pw_uid},"from":5', 0)

    def deal(self, count):
        """Each kind comes once before any comes again."""
        weights = {kind: n for kind, n in _WEIGHTS.items() if self.stage.disks or kind != "fill a disk"}
        kinds = self._plan.sample(list(weights), len(weights))
        kinds += self._plan.choices(list(weights), list(weights.values()), k=count)
        for number, kind in enumerate(kinds[:count], 1):
            time.sleep(self._plan.expovariate(1 / _MEAN_PAUSE))
            self.strike(kind)
            self._full_for -= 1
            if self._full_for < 0:
                self.stage.free()
            if number % _FAULTS_BETWEEN_BREATHS == 0:  # or a slow machine would do nothing but restart
                self.stage.free()
                self.awaits('"is": "acknowledged"')

    def strike(self, kind):
        getattr(self, "_" + kind.replace(" ", "_"))()
        self.counts[kind] += 1

    def _find(self, role):
        """One that is not there may be waiting for room."""
        if not (found := self.stage.processes(role)):
            self.stage.free()
        return found or until(lambda: time.sleep(0.05) or self.stage.processes(role), PATIENCE)

    def _signal(self, role, processes, number=signal.SIGKILL):
        self.testify("fault", kind=role, pids=[process.pid for process in processes], signal=number)
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def _signal_one(self, role, number=signal.SIGKILL):
        self._signal(role, [self._chance.choice(self._find(role))], number)

    def _kill_the_manager(self):
        self._signal_one("manager")

    def _stop_the_manager(self):
        self._signal_one("manager", signal.SIGTERM)

    def _kill_a_keeper(self):
        self._signal_one("keeper")

    def _stop_a_keeper(self):
        self._signal_one("keeper", signal.SIGTERM)

    def _kill_a_clerk(self):
        self._signal_one("clerk")

    def _kill_a_runner(self):
        self._signal_one("runner")

    def _kill_everything(self):
        self._find("manager")
        roles = ("launcher", "manager", "keeper", "clerk", "runner")
        self._signal("everything", [process for role in roles for process in self.stage.processes(role)])

    def _cut_off(self, user, role):
        self.testify("fault", kind=role, pids=[])
        self.stage.programs[user, role].kill()

    def _cut_off_a_subscriber(self):
        self._cut_off(
            self._chance.choice(list(self.stage.users)), self._chance.choice(["reader", "consumer"])
        )

    def _cut_off_a_submitter(self):
        """In the middle of a submission, if one comes soon."""
        user, deadline = self._chance.choice(list(self.stage.users)), time.monotonic() + 0.5
        with open(self._testimony, "rb") as file:
            file.seek(0, os.SEEK_END)
            while f'"asking", "user": "{user}"'.encode() not in file.read() and time.monotonic() < deadline:
                time.sleep(0.002)
        time.sleep(self._chance.uniform(0, 0.02))
        self._cut_off(user, "submitter")

    def _fill_a_disk(self):
        """It stays full through the next few faults. Half the time the yard's reserve is taken too."""
        disk = self._chance.choices(self.stage.disks, [2, 1])[0]
        self.testify("fault", kind="disk", pids=[])
        for _ in range(self._chance.choice([1, 4])):
            self.stage.fill(disk)
            time.sleep(0.1)
        self._full_for = self._chance.randint(1, 3)

    def end(self, evidence, seconds_to_catch_up=PATIENCE):
        """Copies to `evidence` what jobs and clients wrote, and returns what the yard's processes logged."""
        stage = self.stage
        stage.free()
        (stage.root / "calm").touch()
        with contextlib.suppress(AssertionError):  # the checker says what is amiss
            until(self._is_quiet, PATIENCE)
        stage.everyone("auditor")
        with contextlib.suppress(AssertionError):
            until(self._have_subscribers_caught_up, seconds_to_catch_up)
        stage.stop_programs()
        shutil.copytree(stage.work, evidence)
        shutil.copy(self._testimony, evidence)
        logs = (stage.root / "errors", *stage.home.rglob("*.log*"))
        return "".join(log.read_text(errors="replace") for log in logs)

    def _is_quiet(self):
        time.sleep(0.2)
        with contextlib.suppress(jobyard.UnavailableError):
            spooled = self.stage.home.glob("spool/*/*" if self.stage.is_shared else "spool/*")
            return not self.stage.client.q(attrs=["JobStatus"]) and not any(spooled)
        return False

    def _have_subscribers_caught_up(self):
        last = {}
        for line in self._testimony.read_bytes().split(b"\n"):
            if line.startswith(b'{"is": "event"'):
                with contextlib.suppress(ValueError):
                    record = json.loads(line)
                    last.setdefault(record["user"], {})[record["role"]] = record["event"]["cursor"]
        return all(len(cursors) == 3 and len(set(cursors.values())) == 1 for cursors in last.values())
