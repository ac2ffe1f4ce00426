"""HTCondor's settings, from `condor_config_val` or, when that is missing or refuses them, from the files."""

from __future__ import annotations

import os
import re
import shutil
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .table import Context

_USUAL_FILES = ("/etc/condor/condor_config", "/usr/local/etc/condor_config", "~condor/condor_config")
_DEFAULTS = {
    "LOCAL_DIR": "/var",
    "LOG": "$(LOCAL_DIR)/log",
    "SPOOL": "$(LOCAL_DIR)/spool",
    "EXECUTE": "$(LOCAL_DIR)/execute",
    "HISTORY": "$(SPOOL)/history",
    "JOB_QUEUE_LOG": "$(SPOOL)/job_queue.log",
    "SBIN": "$(RELEASE_DIR)/sbin",
    "SEC_PASSWORD_DIRECTORY": "/etc/condor/passwords.d",
    "SEC_TOKEN_SYSTEM_DIRECTORY": "/etc/condor/tokens.d",
}
_SETTING = re.compile(r"^[ \t]*([\w.]+)[ \t]*=[ \t]*(.*?)[ \t\r]*$", re.MULTILINE)
_INCLUDE = re.compile(r"^[ \t]*include(?: +ifexist)?[ \t]*:[ \t]*([^|\n]+?)[ \t\r]*$", re.MULTILINE | re.I)
_MACRO = re.compile(r"\$\((\w+)(?::([^()]*))?\)")
_MOST_FILES = 500
_LONGEST_VALUE = 10_000
_LONGEST_FILE = 4 << 20


@dataclass(frozen=True)
class Settings:
    """`values` are expanded, by upper-case name. `complaint` is why HTCondor itself gave none."""

    values: dict[str, str]
    files: list[Path]
    complaint: str = ""

    def words(self, name: str) -> list[str]:
        return self.values.get(name, "").replace(",", " ").split()

    def path(self, name: str) -> Path | None:
        value = self.values.get(name, "")
        return Path(value) if value.startswith("/") and value != os.devnull else None


def find_settings(context: Context) -> Settings | None:
    """None if HTCondor is not set up on this host."""
    named = os.environ.get("CONDOR_CONFIG")
    usual = (path for path in map(os.path.expanduser, _USUAL_FILES) if os.path.exists(path))
    main = named or next(usual, None)
    complaint = "condor_config_val is not on PATH"
    if tool := shutil.which("condor_config_val"):
        dump = context.ask([tool, "-dump", "-expand"])
        if dump.exit_code == 0:
            sources = context.ask([tool, "-config"]).stdout.splitlines()
            files = [Path(line.strip()) for line in sources if line.startswith("\t/")]
            values = {name.upper(): value for name, value in _SETTING.findall(dump.stdout)}
            return Settings(values, list(dict.fromkeys(files)))
        complaint = "condor_config_val failed: " + " ".join((dump.stderr or dump.stdout).split())[:300]
    return _read_files(Path(main).absolute(), complaint) if main and main != "ONLY_ENV" else None


def _read_files(main: Path, complaint: str) -> Settings:
    """Knows enough of the language to find the logs and the spool."""
    host = socket.gethostname()
    raw = _DEFAULTS | {"CONFIG_ROOT": str(main.parent), "FULL_HOSTNAME": host, "HOSTNAME": host.split(".")[0]}
    files: list[Path] = []

    def expand(value: str) -> str:
        for _ in range(10):
            value = _MACRO.sub(lambda use: raw.get(use[1].upper(), use[2] or ""), value)[:_LONGEST_VALUE]
        return value

    def read(file: Path) -> None:
        if file in files or len(files) >= _MOST_FILES or not os.path.isfile(file):
            return
        files.append(file)
        with suppress(OSError), open(file, errors="surrogateescape") as opened:
            text = opened.read(_LONGEST_FILE).replace("\\\n", " ")
            for name, value in _SETTING.findall(text):
                raw[name.upper()] = value.replace(f"$({name})", raw.get(name.upper(), ""))[:_LONGEST_VALUE]
            for name in _INCLUDE.findall(text):
                read(file.parent / expand(name))

    read(main)
    for directory in expand("$(LOCAL_CONFIG_DIR)").replace(",", " ").split():
        for file in sorted(Path(directory).glob("[!.#]*[!~]")):
            read(file)
    for name in expand("$(LOCAL_CONFIG_FILE)").replace(",", " ").split():
        read(Path(name))
    return Settings({name: expand(value) for name, value in raw.items()}, files or [main], complaint)
