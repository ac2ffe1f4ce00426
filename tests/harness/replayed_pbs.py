"""PBS's commands, made of what a real one printed. A test decides which recorded job each of ours is like.

Run as a script, it is one of those commands.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(__file__).parents[1] / "data" / "pbs"
PROGRAMS = ("qsub", "qstat", "qselect", "qdel", "qsig")
QUEUED, QUEUED_SUBJOB, RUNNING_ARRAY = "15", "18[4]", "18[]"


def recorded_jobs():
    """By id, without the host."""
    output = b"".join((DATA / name).read_bytes() for name in ("jobs.out", "killed_unseen.out"))
    return {job.split(b".")[0].decode(): b"Job Id: " + job for job in output.split(b"Job Id: ")[1:]}


class ReplayedPbs:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.bin = self.folder / "bin"

    def install(self):
        self.bin.mkdir(parents=True)
        for program in PROGRAMS:
            command = f"'{sys.executable}' -I -S '{__file__}' '{self.folder}' {program}"
            (self.bin / program).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.bin / program).chmod(0o755)
        return self

    def _read(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def _append(self, name, value):
        with open(self.folder / name, "a") as file:
            file.write(json.dumps(value) + "\n")

    def set(self, **settings):
        """`history`, `frozen`, `down`, `slow_qsub`, `cut_at` (a byte), `host` (as qsub prints it), `server`
        and `queues` (more lines for those), or PROGRAM (the name of an error).
        """
        self._append("settings", settings)

    def show(self, job, like, **attributes):
        """`job` is such as "100" or "100[1]". It is unknown from now on if it is like None."""
        self._append("settings", {job: like and [like, attributes]})

    def calls(self, program):
        return [words for name, *words in self._read("calls") if name == program]

    def submissions(self):
        return dict(enumerate(self._read("submissions"), 100))

    def run(self, job):
        """Starts it as pbs_mom would."""
        number, _, index = job.rstrip("]").partition("[")
        words = self.submissions()[int(number)]
        env = {"PATH": os.defpath, "PBS_JOBID": job, **({"PBS_ARRAY_INDEX": index} if index else {})}
        return subprocess.Popen(words[words.index("--") + 1 :], env=env, cwd="/", start_new_session=True)

    def answer(self, program, words):
        self._settings = {name: value for each in self._read("settings") for name, value in each.items()}
        self._append("calls", [program, *words])
        if self._settings.get("frozen"):
            time.sleep(100)
        if self._settings.get("down"):
            _fail(f"{program.replace('qsig', 'qstat')}_down")
        if error := self._settings.get(program):
            _fail(error)
        if "-x" in words and not self._settings.get("history", True):
            _fail("qstat_no_history")
        if program in ("qsub", "qstat", "qselect"):
            getattr(self, f"_{program}")(words)

    def _id(self, number, host):
        return f"{number}{'[]' * ('-J' in self.submissions()[number])}.{host}"

    def _qsub(self, words):
        if "-J" in words and _value(words, "-J") == "0-0":
            _fail("qsub_array_of_one")
        self._append("submissions", words)
        if self._settings.get("slow_qsub"):
            time.sleep(100)
        print(self._id(max(self.submissions()), self._settings.get("host", "kestrelhead")))

    def _qselect(self, words):
        for number, given in self.submissions().items():
            if _value(given, "-N") == _value(words, "-N") and self._settings.get(str(number), True):
                print(self._id(number, "kestrelhead"))

    def _qstat(self, words):
        assert "-F" not in words, "PBS's JSON cannot be trusted"
        if "-B" in words or "-Q" in words:
            name = "server.out" if "-B" in words else "queues.out"
            first, rest = (DATA / name).read_text().split("\n", 1)
            print(
                first, *(f"    {line}" for line in self._settings.get(name[:-4], [])), rest, sep="\n", end=""
            )
            return
        numbers = [int(re.match(r"\d+", word)[0]) for word in words if word[0] != "-"]
        assert numbers, "that would list every user's jobs"
        listings = [listing for listing in map(self._listing, numbers) if listing]
        live = [listing for listing in listings if b"job_state = F" not in listing[0]]
        shown = listings if "-x" in words else live
        if not shown:  # with -E, a job that is missing among others is left out in silence
            _fail("qstat_finished" if listings and self._settings.get("history", True) else "qstat_unknown")
        output = b"".join(record for listing in shown for record in listing)
        sys.stdout.buffer.write(output[: self._settings.get("cut_at")])

    def _listing(self, number):
        if not (words := self.submissions().get(number)):
            return []
        usual, common = {str(number): QUEUED}, {"Job_Name": _value(words, "-N")}
        if "-J" in words:
            indices = range(int(_value(words, "-J")[2:]) + 1)
            usual = {f"{number}[]": RUNNING_ARRAY, **{f"{number}[{n}]": QUEUED_SUBJOB for n in indices}}
            common["array_indices_submitted"] = _value(words, "-J")
        recorded, listing = recorded_jobs(), []
        for job, like in usual.items():
            if shown := self._settings.get(job, [like, {}]):
                record = recorded[shown[0]].replace(shown[0].encode(), job.encode(), 1)
                for name, value in (common | shown[1]).items():
                    line = os.fsencode(f"    {name} = {value}\n")
                    heading, rest = re.sub(
                        rb"(?m)^    %b = .*\n(\t.*\n)*" % name.encode(), b"", record
                    ).split(b"\n", 1)
                    record = heading + b"\n" + line + rest
                listing.append(record)
        return listing


def _value(words, flag):
    return words[words.index(flag) + 1]


def _fail(name):
    recorded = json.loads((DATA / "errors.json").read_text())[name]
    sys.stderr.write(recorded["stderr"])
    sys.exit(recorded["exit"])


if __name__ == "__main__":
    ReplayedPbs(sys.argv[1]).answer(sys.argv[2], sys.argv[3:])
