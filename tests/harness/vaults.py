"""Drives a vault as a runner does, with no yard."""

import json
import os
import shutil
import stat
from pathlib import Path

from jobyard.runner.checkpoint.vault import Vault
from jobyard.runner.sandbox import trees


def picture(top):
    """Each file's bytes and mode, each link's target, and each directory's mode."""
    found = {}
    for directory, folders, files in os.walk(top):
        for path in (Path(directory, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else path.is_symlink() and os.readlink(path)
            found[str(path.relative_to(top))] = content, oct(mode)
    return found


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


class Job:
    """`root` is where it works. A sandbox is filled from `inputs` for each attempt."""

    def __init__(self, folder, is_sandbox=False, **settings):
        self.is_sandbox = is_sandbox
        self.work, self.inputs = folder / "work", folder / "inputs"
        self.directory = folder / "yard" / "spool" / "checkpoint-1.0"
        self.root = self.directory / "scratch" if is_sandbox else self.work
        for made in (self.work, self.inputs, folder / "yard"):
            made.mkdir(parents=True, exist_ok=True)
        self.stdout, self.stderr, self.log = (self.work / name for name in ("out", "err", "log"))
        self.plan = {
            "directory": str(self.directory),
            "destination": None,
            "is_declared": True,
            "files": [],
            "outputs": [],
            "transparent": False,
            "keep": 2,
            "precious": 3600,
            "patience": 60,
            "most_restarts": 100,
            "ledger": None,
            **settings,
        }
        self.attempt, self.notes, self.pauses = 0, [], []

    def tell(self, note):
        self.notes.append(note)
        self.plan["ledger"] = json.loads(json.dumps(self.vault.ledger))

    def pause(self, seconds):
        self.pauses.append(seconds)

    def start(self):
        """Begins the next attempt. Returns the number of the generation that it resumes from."""
        self.attempt += 1
        self.notes.clear()
        if self.is_sandbox:
            trees.remove(str(self.root))
            shutil.copytree(self.inputs, self.root, symlinks=True)
        place = str(self.root), self.is_sandbox, [str(self.stdout), str(self.stderr)], [str(self.log)]
        self.vault = Vault(dict(self.plan), self.attempt, *place, self.tell, self.pause)
        generation = self.vault.resume()
        return generation.number if generation else 0

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def save(self, seconds=1.0):
        return Path(self.vault.save(seconds).path)

    def given_up(self):
        return {note.generation: note.reason for note in self.notes if note.kind == "given-up"}
