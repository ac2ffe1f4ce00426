"""Finds what this machine has, within the limits that the manager was started under."""

from __future__ import annotations

import contextlib
import itertools
import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from jobyard.config import Config
from jobyard.host import architecture
from jobyard.model.machine import Machine
from jobyard.runner import system
from jobyard.units import MEGABYTE

from .gpus import choose_cards
from .sandbox import runtime_attributes

_SYSTEM_NAMES = {"rhel": "RedHat", "almalinux": "AlmaLinux", "centos": "CentOS", "opensuse-leap": "openSUSE"}
_X86_LEVELS = (
    ("cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"),
    ("abm", "avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave"),
    ("avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"),
)


def detect_machine(config: Config, directory: str) -> Machine:
    """`directory` is on the disk that scratch directories go to."""
    cpus = config.cpus or detect_cpus()
    megabytes = config.megabytes or detect_megabytes()
    gpus = choose_cards(config.gpus, os.environ.get("CUDA_VISIBLE_DEVICES"))
    ad = _machine_ad(cpus, megabytes, gpus, directory)
    replaced = {name.lower() for name in config.attributes}
    ad = {name: value for name, value in ad.items() if name.lower() not in replaced} | config.attributes
    return Machine(cpus, megabytes, gpus, config.limits, ad, os.uname().nodename, config.sharing.limits)


def detect_cpus(root: Path = Path("/")) -> int:
    counts = [len(system.usable_cpus())]
    for group in _own_cgroups("cpu", root):
        quota = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(
            group / "cpu.cfs_period_us"
        )
        if len(quota) == 2 and all(map(str.isdigit, quota)):
            counts.append(max(1, int(quota[0]) // int(quota[1])))
    return min(counts)


def detect_megabytes(root: Path = Path("/")) -> int:
    sizes = [psutil.virtual_memory().total]
    for group in _own_cgroups("memory", root):
        words = _words(group / "memory.max") + _words(group / "memory.limit_in_bytes")
        sizes += (int(word) for word in words if word.isdigit())
    return int(min(sizes) // MEGABYTE)


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _own_cgroups(controller: str, root: Path) -> Iterator[Path]:
    """This process's cgroup and those above it, in either version. In a container only the top may exist."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                mount = root / "sys/fs/cgroup" / (controllers and controller)
                yield from (mount / group for group in (own, *own.parents))


def _machine_ad(cpus: int, megabytes: int, gpus: dict[str, dict[str, Any]], directory: str) -> dict[str, Any]:
    host = os.uname().nodename
    disk = shutil.disk_usage(directory)
    ad: dict[str, Any] = {
        "MyType": "Machine",
        "Name": f"slot1@{host}",
        "Machine": host,
        "FileSystemDomain": host,
        "UidDomain": host,
        "Arch": architecture(),
        "OpSys": platform.system().upper(),
        **_distribution(),
        **_processor(),
        **runtime_attributes(),
        "AvailableGPUs": list(gpus.values()),
        "Disk": disk.free // 1024,
        "TotalDisk": disk.total // 1024,
    }
    for name, amount in (("Cpus", cpus), ("Memory", megabytes), ("GPUs", len(gpus))):
        ad[name] = ad["Total" + name] = ad["Detected" + name] = amount
    for name, value in next(iter(gpus.values()), {}).items():
        if name != "Id" and all(card.get(name) == value for card in gpus.values()):
            ad["GPUs_" + name] = ad["CUDA" + name] = value
    return ad


def _processor() -> dict[str, Any]:
    flags = set(_words(Path("/proc/cpuinfo")))
    if platform.machine() != "x86_64" or not flags:
        return {}
    level = 1 + len(list(itertools.takewhile(flags.issuperset, _X86_LEVELS)))
    features = ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f", "avx512dq", "avx512_vnni")
    return {"Microarch": f"x86_64-v{level}", **{f"has_{name}": True for name in features if name in flags}}


def _distribution() -> dict[str, Any]:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return {}
    name = _SYSTEM_NAMES.get(release["ID"], release["ID"].capitalize())
    major, minor = (
        int(part) if part.isdigit() else 0 for part in [*release.get("VERSION_ID", "").split("."), ""][:2]
    )
    return {
        "OpSysName": name,
        "OpSysShortName": name,
        "OpSysLongName": release["PRETTY_NAME"],
        "OpSysMajorVer": major,
        "OpSysVer": major * 100 + minor,
        "OpSysAndVer": f"{name}{major}",
    }
