"""No key reaches a snapshot, under any name, even when names are kept."""

import base64
import gzip
import io
import lzma
import os
import tarfile

import pytest
from snapshot.support import DB_PASSWORD, PbsSite, contents, entries

import jobyard
from jobyard.snapshot.secrets import is_named_as_a_key

KEY_BODY = b"MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQDmadeup"
KEY = b"-----BEGIN PRIVATE KEY-----\n" + KEY_BODY + b"\n-----END PRIVATE KEY-----\n"
TOKEN = b"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJtYWRlLXVwIn0.c2lnbmF0dXJlLW1hZGUtdXA"
HOOK_SETTINGS = b'{"url": "x", "api_token": "hunter-two-hook"}\n'


def as_tar(name, content):
    stream, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size = len(content)
    with tarfile.open(fileobj=stream, mode="w:gz") as tar:
        tar.addfile(member, io.BytesIO(content))
    return stream.getvalue()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    site = PbsSite(folder / "site")
    private = site.home / "server_priv"
    (private / "soft").symlink_to("db_password")
    (site.home / "sched_priv/sched_config").symlink_to(private / "db_password")
    os.link(private / "db_password", private / "hard")
    for name, content in {
        "mom_priv/copy": DB_PASSWORD,
        "server_priv/packed.gz": gzip.compress(DB_PASSWORD),
        "server_priv/db_password.old": b"the-one-before",
        "server_priv/backup.tgz": as_tar("db_password", b"the-one-before"),
        "server_priv/tls.pem": KEY,
        "server_priv/core.77": b"memory",
        "server_priv/dump": b"\x7fELF\2\1\1" + bytes(9) + b"\4\0memory",
        "server_priv/hooks/core_hours.HK": b"hook_name=core_hours\n",
        "server_priv/hooks/budget_gate.CF": HOOK_SETTINGS,
        "mom_priv/jobs/11.kestrelhead.CR": b"a-kerberos-ticket",
        "mom_priv/jobs/11.kestrelhead.JB": b"\0\1" + DB_PASSWORD + b"\2\0",
        "pbs_environment": b"TZ=UTC\nLICENSE_PASSWORD=hunter-two-env\n",
        f"comm_logs/{site.today}": b"a " + TOKEN + b" b\n" + KEY + DB_PASSWORD.hex().encode() + b"\nlast\n",
        f"comm_logs/{site.today}.xz": lzma.compress(b"a " + TOKEN + b" b\n"),
        f"comm_logs/{site.today}.gz": gzip.compress(b"a " + TOKEN + b" b\n")[:-9],
    }.items():
        site.write(name, content)
    hook = "import hook a application/x-config base64 -\n" + base64.b64encode(HOOK_SETTINGS).decode()
    site.install("qmgr", f"echo '{hook}'; echo {TOKEN.decode()} >&2")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PBS_CONF_FILE", str(site.conf))
        found = contents(jobyard.take_snapshot(folder, systems=["pbs"])["path"])
    return {name.replace(site.today, "DAY"): content for name, content in found.items()}


def test_files_that_are_or_may_hold_keys_are_listed_and_left_out(files):
    withheld = {path for path, entry in entries(files).items() if entry["status"] == "withheld"}
    private = (
        "db_password",
        "soft",
        "hard",
        "packed.gz",
        "db_password.old",
        "backup.tgz",
        "tls.pem",
        "core.77",
        "dump",
    )
    others = ("sched_priv/sched_config", "mom_priv/copy", "mom_priv/jobs/11.kestrelhead.CR")
    assert withheld >= {*(f"server_priv/{name}" for name in private), *others}
    assert not withheld & set(files) and "comm_logs/DAY.gz" not in files
    assert "server_priv/hooks/core_hours.HK" in files


def test_secrets_inside_other_files_are_taken_out_and_the_rest_stays(files):
    everything = b"".join(files.values())
    for secret in (DB_PASSWORD, DB_PASSWORD.hex().encode(), KEY_BODY, TOKEN[-20:], b"hunter-two"):
        assert secret not in everything
    assert files["mom_priv/jobs/11.kestrelhead.JB"] == b"\0\1" + b"*" * len(DB_PASSWORD) + b"\2\0"
    assert files["comm_logs/DAY"].endswith(b"*\nlast\n") and files["system/pbs_environment"].startswith(
        b"TZ=UTC\n"
    )
    assert lzma.decompress(files["comm_logs/DAY.xz"]).replace(b"*", b"") == b"a .. b\n"
    listed = base64.b64decode(files["hook/qmgr_ph_default.out"].split()[-1])
    assert (
        listed
        == files["server_priv/hooks/budget_gate.CF"]
        == HOOK_SETTINGS.replace(b"hunter-two-hook", b"REMOVED")
    )


def test_keys_are_known_by_their_names():
    keys = (
        "munge.key jwt_hs256.key pool_password passwords.d tokens.d .pgpass id_rsa db_password~ a.key.2.bak"
    )
    others = "token_gate.PY keyboard.HK db_user secretary password_policy.HK monkey 20261225"
    assert [name for name in f"{keys} {others}".split() if is_named_as_a_key(name)] == keys.split()
