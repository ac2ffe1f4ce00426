"""Makes a snapshot of each system, for the release that first has a new format. As root, in tests/:

    python -m formats.make_snapshots data/snapshots

What a snapshot says of the host is left out. A fixture that has been released is never made again.
"""

import contextlib
import json
import os
import platform
import sys
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from harness import Yard, until
from harness.sites import site_of
from snapshot import planted_yard
from snapshot.support import PbsSite, contents

import jobyard
from jobyard.snapshot.manifest import FORMAT

_BULKY = ("htcondor/condor_config_val_dump", "htcondor/condor_config_val_expanded")


@contextlib.contextmanager
def own_yard(folder):
    with contextlib.closing(Yard(folder / "yard", folder)) as yard, planted_yard.closed_socket() as sink:
        planted_yard.plant(yard, sink)
        yield {"JOBYARD_HOME": str(yard.home)}


@contextlib.contextmanager
def pool(kind, folder):
    with site_of(kind).running() as site:
        yard = site.yard(lambda home: Yard(home, folder) if kind == "slurm" else SimpleNamespace(), folder)
        with contextlib.closing(yard):
            yard("wait", yard.sh("exit 3"), code=1)
            yard.gated("long", "--count=5")
            until(lambda: len(yard.starts("long")) == 4 and len(site.unfinished()) == 5, 90)
            yield site.env
            yard("rm", "--all")


def keep(system, environment, folder, target):
    with mock.patch.dict(os.environ, environment):
        files = contents(jobyard.take_snapshot(folder, systems=[system], days=0)["path"])
    manifest = json.loads(files["manifest.json"])
    kept = [e for e in manifest["entries"] if e["system"] == system and not e["path"].startswith(_BULKY)]
    files["manifest.json"] = json.dumps(manifest | {"entries": kept}).encode()
    for path in ("manifest.json", *(entry["path"] for entry in kept if entry["sha256"])):
        (folder / "kept" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "kept" / path).write_bytes(files[path].replace(platform.release().encode(), b"6.1.0"))
    jobyard.clean_snapshot(folder / "kept", target, map_file=folder / "map")


def answers(archive):
    def by_id(ads, name):
        return {f"{ad['ClusterId']}.{ad['ProcId']}": ad.get(name) for ad in ads}

    with jobyard.Snapshot(archive) as snapshot:
        queue = by_id(snapshot.q(), "JobStatus")
        return {
            "queue": queue,
            "history": by_id(snapshot.history(), "ExitCode"),
            "events": Counter(each["type"] for each in snapshot.events()),
            "why": [min(queue), snapshot.why(min(queue))[0]["reason"].partition(" on ")[0][:40]],
        }


def main(fixtures):
    fixtures.mkdir(exist_ok=True)
    sites = {
        "jobyard": own_yard,
        "pbs": lambda folder: contextlib.nullcontext(PbsSite(folder / "site").env),
        "htcondor": lambda folder: pool("htcondor", folder),
        "slurm": lambda folder: pool("slurm", folder),
    }
    expected = {}
    for system, running in sites.items():
        archive = fixtures / f"format-{FORMAT}-{system}.tgz"
        with tempfile.TemporaryDirectory() as name, running(Path(name)) as environment:
            keep(system, environment, Path(name), archive)
        expected[system] = answers(archive)
    (fixtures / f"format-{FORMAT}.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
