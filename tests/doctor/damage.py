"""Ways to damage a store, and to look at one."""

import contextlib
import json
import os

import apsw
from harness import kill

PAGE = 4096
FRAME = PAGE + 24


def zero(path, offset, length=2 * PAGE):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(bytes(min(length, os.path.getsize(path) - offset)))


def zero_page(yard, table, kind, position=0):
    """`kind` is internal, leaf or overflow. The manager must have been stopped."""
    sql = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = ? ORDER BY path"
    (number,) = yard.query(sql, table, kind)[position]
    zero(yard.home / "store.db", (number - 1) * PAGE, PAGE)


def execute(yard, sql):
    with contextlib.closing(apsw.Connection(f"{yard.home}/store.db")) as store:
        store.execute(sql).fetchall()


def crash(yard):
    """Leaves the manager's last commits in the write-ahead log."""
    kill(yard.manager_pid())


def store_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("store.db*")}


def finding(yard, check, code=0, **options):
    """The worst that `jobyard doctor` finds under this heading."""
    findings = json.loads(yard("doctor", "--json", code=code, **options).stdout)
    assert all(each["remedy"] for each in findings if each["level"] != "ok")
    levels = ["ok", "warning", "error"]
    return max((f for f in findings if f["check"] == check), key=lambda f: levels.index(f["level"]))
