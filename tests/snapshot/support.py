"""A recorded PBS site whose commands are replayed, and a way to look into a snapshot."""

import base64
import bz2
import gzip
import json
import lzma
import os
import re
import shlex
import shutil
import tarfile
import time
from pathlib import Path

SITE = Path(__file__).parents[1] / "data" / "pbs" / "site"
IDENTIFIERS = json.loads((SITE / "identifiers.json").read_text())
RECORDED_DAY = "20261225"
DB_PASSWORD = b"\x93k3y-of-the-data-service\x00\xfe\x17"

_NEED_SERVER = ("qstat", "pbsnodes", "qmgr", "pbs_rstat")
_STANDALONE = ("pbs_probe", "pbs_hostn")


class PbsSite:
    """`server` is "up", "down" or "frozen". Its logs are today's. `env` is what finds it.

    `rewrite(bytes) -> bytes` is applied to every name and content, to make a site with other names.
    A frozen command and its child note their pids in `folder / "frozen.pids"`.
    """

    def __init__(self, folder, server="up", rewrite=lambda data: data):
        self.folder = Path(folder)
        self.home, self.exec, self.conf = (self.folder / name for name in ("home", "exec", "pbs.conf"))
        self.today = time.strftime("%Y%m%d")
        self.env = {"PBS_CONF_FILE": str(self.conf)}
        self._rewrite = rewrite
        for source, target in ((SITE / "pbs_home", self.home), (SITE / "commands", self.folder / "commands")):
            for file in filter(Path.is_file, source.rglob("*")):
                name = str(file.relative_to(source)).replace(RECORDED_DAY, self.today)
                _write(target / self._text(name), rewrite(file.read_bytes()))
        self.write("server_priv/db_password", DB_PASSWORD)
        conf = self._text((SITE / "pbs.conf").read_text())
        self.conf.write_text(
            conf.replace("/opt/pbs", str(self.exec)).replace("/var/spool/pbs", str(self.home))
        )
        self.set_server(server)

    def _text(self, text):
        return self._rewrite(text.encode()).decode()

    def write(self, name, content):
        """A file in PBS_HOME."""
        return _write(self.home / name, content if isinstance(content, bytes) else content.encode())

    def install(self, program, script):
        folder = "sbin" if program in ("pbs_probe", "pbs_mom") else "bin"
        _write(self.exec / folder / program, f"#!/bin/sh\n{script}\n".encode()).chmod(0o755)

    def set_server(self, server):
        index = json.loads((SITE / "index.json").read_text())
        for program in _NEED_SERVER + _STANDALONE:
            own = [entry for entry in index if entry["argv"][0] == program]
            if server == "up" or program in _STANDALONE:
                cases = "".join(
                    f"{shlex.quote(self._text(' '.join(entry['argv'][1:])))}) {self._replay(entry)};;\n"
                    for entry in own
                    if entry["phase"] == "state"
                )
                self.install(program, f'case "$*" in\n{cases}*) echo "not recorded: $*" >&2; exit 2;;\nesac')
            elif server == "down":
                self.install(program, self._replay(next(e for e in own if e["phase"] == "server_down")))
            else:
                pids = shlex.quote(str(self.folder / "frozen.pids"))
                self.install(program, f"trap '' TERM; sleep 600 & echo $$ $! >> {pids}; wait")

    def _replay(self, entry):
        steps = [
            f"cat {shlex.quote(str(self.folder / self._text(entry[stream])))}{redirection}"
            for stream, redirection in (("stdout", ""), ("stderr", " >&2"))
            if entry[stream]
        ]
        return "; ".join([*steps, f"exit {entry['exit_code']}"])

    def as_pbs_snapshot(self):
        """A directory like the one that pbs_snapshot makes here, with no manifest."""
        top = self.folder / "snapshot_20261225_05_31_17"
        shutil.copytree(self.home, top, ignore=shutil.ignore_patterns("aux", "pbs_*"))
        shutil.copy(self.conf, top)
        (top / "ctime").write_text("1798176677.5\n")
        recorded = {
            "qmgr_ps": "qmgr_c_print_server",
            "qmgr_pq": "qmgr_c_p_q_default",
            "qmgr_pr": "qmgr_c_p_r",
            "qmgr_pn_default": "qmgr_c_print_node_default",
            "qmgr_ph_default": "qmgr_c_p_h_default",
            "qmgr_lpbshook": "qmgr_c_list_pbshook",
            "qmgr_lsched": "qmgr_c_list_sched",
            "qmgr_psched": "qmgr_c_print_sched",
            "pbs_hostn_v": self._text("pbs_hostn_v_kestrelhead"),
        }
        for name in layout_of_pbs_snapshot():
            stem = Path(name).stem
            output = self.folder / "commands" / "state" / f"{recorded.get(stem, stem)}.out"
            if output.exists():
                _write(top / name, output.read_bytes())
        return top


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def layout_of_pbs_snapshot():
    return [line.split()[1] for line in (SITE / "layout_plain.txt").read_text().splitlines()]


def contents(archive):
    """Each file's bytes, by its name below the top folder, in the archive's order."""
    with tarfile.open(os.fspath(archive)) as tar:
        return {m.name.partition("/")[2]: tar.extractfile(m).read() for m in tar if m.isfile()}


def entries(files):
    """The manifest's entries by path, from `contents`."""
    return {entry["path"]: entry for entry in json.loads(files["manifest.json"])["entries"]}


def left_in(files, names):
    """Where each name still is: in any case, wrapped across lines, compressed or in base64."""
    found = {}
    for path, content in files.items():
        for magic, module in ((b"\x1f\x8b", gzip), (b"BZh", bz2), (b"\xfd7zXZ", lzma)):
            content = module.decompress(content) if content.startswith(magic) else content
        runs = re.findall(rb"(?:[A-Za-z0-9+/]{4}){8,}", content.replace(b"\n", b""))
        forms = [os.fsencode(path), content, content.replace(b"\n\t", b""), *map(base64.b64decode, runs)]
        text = b"\n".join(forms).lower()
        for name in names:
            wanted = name.lower().encode()
            # A name that is a number also lies in others by chance.
            if wanted in text and (not name.isdigit() or re.search(rb"(?i)name\W{1,4}%s\b" % wanted, text)):
                found.setdefault(name, []).append(path)
    return found
