"""What the submit tests share."""

import itertools
import shutil
from pathlib import Path

import pytest

from jobyard.errors import InputError
from jobyard.submit import read_submit_file

RECORDINGS = Path(__file__).parent.parent / "data" / "submit"
ENVIRON = {"PATH": "/usr/bin:/bin", "COLOUR": "deep blue", "SHAPE": "round"}


class Folder:
    """A directory with a program in it, from which submit files are read. The first cluster is 42."""

    def __init__(self, path):
        self.path = path
        self.ids_reserved = 0
        shutil.copy(RECORDINGS / "job.sh", path)
        (path / "job.sh").chmod(0o755)

    def write(self, name, content=""):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read_file(self, content, **options):
        self.write("job.sub", content)
        ids = itertools.count(42)

        def new_cluster_id():
            self.ids_reserved += 1
            return next(ids)

        options = {"environ": ENVIRON, "new_cluster_id": new_cluster_id} | options
        return read_submit_file("job.sub", cwd=str(self.path), **options)

    def read(self, lines, **options):
        """Puts the executable on line 1, and `queue` at the end unless the lines have it."""
        ending = "" if "queue" in lines.lower().split() else "\nqueue"
        return self.read_file(f"executable = job.sh\n{lines}{ending}\n", **options)

    def ads(self, lines, **options):
        return list(self.read(lines, **options).ads())

    def ad(self, lines, **options):
        (ad,) = self.ads(lines, **options)
        return ad

    def column(self, lines, attribute="Args", **options):
        return [ad.get(attribute) for ad in self.ads(lines, **options)]

    def warning(self, lines, **options):
        (warning,) = self.read(lines, **options).warnings
        return warning

    def error(self, lines, **options):
        with pytest.raises(InputError) as caught:
            self.read(lines, **options)
        return str(caught.value)
