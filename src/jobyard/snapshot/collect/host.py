"""The host: what it is, what runs on it, and what it is short of. pbs_snapshot's files keep their names."""

from __future__ import annotations

import os
import platform
import shutil
import socket
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from .daemons import batch_processes
from .redaction import without_secrets
from .table import Command, Context, File, Gathered, Later, Made, Plan, Review, Row, Skipped, Tree

_COMMANDS = {
    "uname.out": "uname -a",
    "df_h.out": "df -hP",
    "df_i.out": "df -iP",
}
_IF_INSTALLED = {
    "ps_leaf.out": "ps -leafww",
    "uptime.out": "uptime",
    "vmstat.out": "vmstat",
    "free.out": "free -m",
    "lscpu.out": "lscpu",
    "ip_address.out": "ip -brief address",
    "dmesg.out": "dmesg -T",
    "nvidia_smi_q.out": "nvidia-smi -q",
    "nvidia_smi_topo.out": "nvidia-smi topo -m",
    "rocm_smi.out": "rocm-smi",
}
_FILES = {
    "etc_hosts": "/etc/hosts",
    "etc_nsswitch_conf": "/etc/nsswitch.conf",
    "etc_resolv_conf": "/etc/resolv.conf",
    "etc_limits_conf": "/etc/security/limits.conf",
}
# The kernel's files state no size, so they are read and not copied.
_KERNEL = {
    "meminfo": ["/proc/meminfo"],
    "mounts": ["/proc/mounts"],
    "limits": ["/proc/self/limits"],
    "kernel_settings": [
        *("/proc/sys/kernel/core_pattern", "/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"),
        *("/proc/sys/fs/file-nr", "/proc/sys/vm/overcommit_memory", "/proc/sys/net/core/somaxconn"),
        *("/proc/loadavg", "/proc/pressure/cpu", "/proc/pressure/memory", "/proc/pressure/io"),
    ],
    "cgroups": ["/proc/cgroups", "/proc/self/cgroup", "/sys/fs/cgroup/cgroup.controllers"],
}
_CGROUP_FILES = ["memory.max", "memory.current", "cpu.max", "cpuset.cpus", "pids.max"]
_CGROUP_FILES += ["memory.limit_in_bytes", "memory.usage_in_bytes", "cpu.cfs_quota_us"]
_MOST_CGROUPS = 2_000
_MOST_PROCESSES = 200


def plan(context: Context) -> Plan:
    search = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    rows: list[Row] = [Made("system/os_info", _write_release)]
    for name, line in (_COMMANDS | _IF_INSTALLED).items():
        program, *words = line.split()
        argv = [shutil.which(program, path=search) or program, *words]
        codes = (0, 1) if program == "df" else (0,)  # 1 if a single mount is closed to this user
        rows.append(Command(f"system/{name}", argv, 10, good_codes=codes, optional=name in _IF_INSTALLED))
    rows += [File(f"system/{name}", Path(source), optional=True) for name, source in _FILES.items()]
    rows += [kernel_files(f"system/{name}", sources) for name, sources in _KERNEL.items()]
    rows += [
        Tree("system/limits.d", Path("/etc/security/limits.d"), recursive=False, optional=True),
        Made("system/cgroup_tree", _write_cgroups),
        Later("system/process_info", _processes),
    ]
    return Plan(rows, _review, disks=[Path("/")], hosts=[socket.gethostname()], redact=without_secrets)


def kernel_files(path: str, sources: list[str]) -> Made:
    """Several are each put under a heading, with the reason if one cannot be read."""

    def write(target: Path) -> None:
        with open(target, "wb") as file:
            for source in sources:
                file.write(f"==> {source} <==\n".encode() if len(sources) > 1 else b"")
                try:
                    file.write(_read(Path(source)))
                except OSError as error:
                    file.write(f"({error.strerror})\n".encode())

    return Made(path, write)


def _read(source: Path) -> bytes:
    """For a directory of open files, what each is."""
    if not source.is_dir():
        return source.read_bytes()
    lines = []
    for number in sorted(os.listdir(source), key=int):
        with suppress(FileNotFoundError):
            name = os.fsencode(os.readlink(source / number)).replace(b"\n", b"?")
            lines.append(b"%s -> %s\n" % (number.encode(), name))
    return b"".join(lines)


def _write_release(target: Path) -> None:
    release: dict[str, str] = {}
    with suppress(OSError):
        release = platform.freedesktop_os_release()
    lines = [platform.platform(), *(f'{key}="{value}"' for key, value in release.items() if "URL" not in key)]
    target.write_text("\n".join(lines) + "\n", "utf-8")


def _write_cgroups(target: Path) -> None:
    with open(target, "w", encoding="utf-8", errors="surrogateescape") as file:
        for directory, _, names in islice(os.walk("/sys/fs/cgroup"), _MOST_CGROUPS):
            values = []
            for name in filter(names.__contains__, _CGROUP_FILES):
                with suppress(OSError):
                    values.append(f"{name}={Path(directory, name).read_text().strip()}")
            print(directory, *values, sep="\t", file=file)


def _processes() -> Iterator[Row]:
    """The oldest are the daemons, and the rest mostly one for each job."""
    pids = [process.pid for process in sorted(batch_processes(), key=_started)[:_MOST_PROCESSES]]
    if not pids:
        for name in ("process_info", "lsof_pbs.out", "daemons"):
            yield Skipped(f"system/{name}", "no batch system's process is running", "absent")
        return
    listed = ",".join(map(str, pids))
    # Either exits with 1 if a process has ended meanwhile. -b keeps lsof off file systems that may hang.
    yield Command("system/process_info", ["ps", "uww", "-p", listed], 10, good_codes=(0, 1))
    yield Command(
        "system/lsof_pbs.out", ["lsof", "-nPwb", "-p", listed], 10, good_codes=(0, 1), optional=True
    )
    sources = [f"/proc/{pid}/{name}" for pid in pids for name in ("limits", "cgroup", "fd")]
    yield kernel_files("system/daemons", sources)


def _started(process: psutil.Process) -> float:
    try:
        return process.create_time()
    except psutil.Error:
        return float("inf")


def _review(gathered: Gathered) -> Review:
    problems = []
    memory = {
        line.split(":")[0]: int(line.split()[1]) for line in gathered.lines("system/meminfo") if " kB" in line
    }
    if "MemAvailable" in memory and memory["MemAvailable"] < memory["MemTotal"] / 50:
        problems.append(f"only {memory['MemAvailable'] >> 10:,} MB of memory are available")
    for path, problem in (
        ("system/df_h.out", "df hangs, so a mounted file system does not answer"),
        ("system/nvidia_smi_q.out", "nvidia-smi hangs, so the GPU driver does not answer"),
    ):
        if path in gathered.entries and gathered.entries[path].status == "timed-out":
            problems.append(problem)
    return Review(None, problems)
