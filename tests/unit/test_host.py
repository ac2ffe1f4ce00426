"""What is read from the host, given copies of the files that other hosts have."""

import os

import pytest

from jobyard.client.logout import logout_hazard
from jobyard.engines.local.detect import detect_cpus, detect_megabytes

SESSION = {"proc/self/cgroup": "0::/user.slice/user-1000.slice/session-4.scope"}
SERVICE = {"proc/self/cgroup": "0::/user.slice/user-1000.slice/user@1000.service/app.slice/x.scope"}
KILLING = {"etc/systemd/logind.conf": "[Login]\nKillUserProcesses=yes"}


def host_with(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/a/b",
            "sys/fs/cgroup/a/b/cpu.max": "max 100000",
            "sys/fs/cgroup/a/b/memory.max": "max",
            "sys/fs/cgroup/a/cpu.max": "150000 100000",
            "sys/fs/cgroup/a/memory.max": str(300 << 20),
        },
        {
            "proc/self/cgroup": "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": str(300 << 20),
        },
    ],
)
def test_container_limits(tmp_path, files):
    assert detect_cpus(tmp_path) == len(os.sched_getaffinity(0))
    root = host_with(tmp_path, files)
    assert (detect_cpus(root), detect_megabytes(root)) == (1, 300)


@pytest.mark.parametrize(
    ("files", "is_in_danger"),
    [
        (SESSION, False),
        (SESSION | KILLING, True),
        (SESSION | KILLING | {"etc/systemd/logind.conf.d/a.conf": "KillExcludeUsers=ada"}, False),
        (SESSION | {"etc/systemd/logind.conf": "#KillUserProcesses=yes"}, False),
        (SESSION | {"usr/lib/systemd/logind.conf.d/a.conf": "KillOnlyUsers=ada"}, True),
        (SERVICE, True),
        (SERVICE | KILLING | {"var/lib/systemd/linger/ada": ""}, False),
    ],
)
def test_hosts_that_end_processes_at_logout(tmp_path, files, is_in_danger):
    assert bool(logout_hazard(root=host_with(tmp_path, files), user="ada")) == is_in_danger
