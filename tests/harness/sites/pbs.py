"""A PBS that is already running. It must be one for tests alone, and we one of its managers.

It needs four CPUs on this machine. Its server must run here too, and we must be able to freeze that.
"""

import contextlib
import os
import re
from pathlib import Path

from jobyard.drivers.pbs import Pbs as Driver

from . import Site


class Pbs(Site):
    kind, submitter = "pbs", "qsub"

    def start(self):
        self.env = {"PATH": ":".join([os.environ["PATH"], *Driver.usual_folders(os.environ)])}
        assert not self.unfinished(), "these tests stop the scheduler and freeze the server, which has jobs"

    def unfinished(self):
        rows = [line.split() for line in self("qstat", "-t", "-w").splitlines()[2:]]
        return [row[0] for row in rows if row[4] not in "XF" and "[]" not in row[0]]

    def preempt(self, job_id):
        self("qrerun", job_id)

    def cancel(self, job_id):
        self("qdel", job_id)

    @contextlib.contextmanager
    def setting(self, attribute, value, of="server"):
        """`of` may also be such as "queue workq"."""
        old = re.search(rf"^\s*{attribute} = (.*)", self("qmgr", "-c", f"list {of}"), re.M)
        self("qmgr", "-c", f'set {of} {attribute} = "{value}"')
        try:
            yield
        finally:
            self("qmgr", "-c", f'set {of} {attribute} = "{old[1]}"' if old else f"unset {of} {attribute}")

    def closed(self):
        return self.setting("scheduling", False)

    def controller(self):
        conf = Path(os.environ.get("PBS_CONF_FILE", "/etc/pbs.conf")).read_text()
        home = re.search(r"^PBS_HOME=(.*)", conf, re.M)[1]
        return int(Path(home, "server_priv", "server.lock").read_text().split()[0])
