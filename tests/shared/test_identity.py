"""Whom jobs and the yard's own processes run as, and which files that lets them reach."""

import fcntl
import os
import stat

import pytest
from harness import COMPLETED, HELD, RUNNING, lines_of, until

pytestmark = pytest.mark.root

SECRET = "s3cret-text"


def test_jobs_run_as_their_owners_and_only_the_launcher_is_root(server):
    alice, bob = server.alice, server.bob
    alice.write("show.sh", '#!/bin/sh\nid -un; id -Gn; echo "$HOME $USER"; id -ru\n', 0o755)
    alice.finishes(alice.submit("executable = show.sh\noutput = shown\nlog = job.log\nqueue"))
    name, groups, variables, uid = lines_of(alice.work / "shown")
    assert (name, int(uid), variables) == (alice.name, alice.uid, f"{alice.account.pw_dir} {alice.name}")
    assert set(groups.split()) == {alice.name, server.accounts.team}
    assert {(alice.work / name).stat().st_uid for name in ("shown", "job.log")} == {alice.uid}
    assert bob("run", "--wait", "--", "id", "-Gn").stdout == f"{bob.name}\n"

    for user in (alice, bob):
        user.reaches(user.gated("g", log="g.log"), RUNNING)
    manager = server.manager()
    assert 0 not in (*manager.uids(), *manager.gids())
    assert [each for each in server.processes() if 0 in each.info["uids"]] == [manager.parent()]
    files = [server.home, *server.home.rglob("*"), *alice.work.iterdir()]
    assert [path.name for path in files if path.lstat().st_mode & stat.S_IWOTH] == ["manager.sock"]


def test_no_path_reaches_a_file_that_its_user_could_not(server):
    alice, bob, root = server.alice, server.bob, server.superuser
    # Closed by its own mode, by its directory's, and to all but the manager.
    of_root = server.root / "of-root"
    of_root.write_text(f"#!/bin/sh\necho {SECRET}\n")
    of_root.chmod(0o700)
    of_alice = alice.write("private", f"#!/bin/sh\necho {SECRET}\n", 0o777)
    of_manager = server.home / "manager/last-cluster"
    bob.write("make.sh", "#!/bin/sh\necho made > made; cat in* target* 2>/dev/null; true\n", 0o755)
    paths = []
    for number, target in enumerate((of_root, of_alice, of_manager)):
        bob.shell(f"ln -s {target} target{number}")
        paths += [str(target), f"{bob.work}/target{number}"]
    sandbox = {"ShouldTransferFiles": "YES"}
    ads = [
        {"Cmd": f"{bob.work}/make.sh", "Iwd": str(bob.work), **attributes}
        for path in paths
        for attributes in (
            *({name: path} for name in ("UserLog", "Out", "Err", "In", "Cmd")),
            *({name: path, **sandbox} for name in ("Out", "In", "Cmd", "TransferInput")),
        )
    ]
    ads += [
        {"Cmd": f"{bob.work}/make.sh", "Iwd": str(bob.work), **sandbox, **attributes}
        for attributes in (
            {"TransferOutputRemaps": f"made = {of_root}"},
            {"TransferOutputRemaps": f"made = {of_alice}"},
            {"TransferOutputRemaps": f"made = {server.home}/manager/new"},
            {"Iwd": str(alice.work)},
            {"TransferOutput": str(of_alice)},
            {"Cmd": "/bin/ln", "Arguments": f"-s {of_root} stolen", "TransferOutput": "stolen"},
        )
    ]
    jobs = bob.client._send([{"ad": ad} for ad in ads], [], None, [])
    bob.client.wait(*jobs, timeout=60)
    outcomes = [(ad, bob.ad(job)["JobStatus"]) for job, ad in zip(jobs, ads, strict=True)]
    assert [ad for ad, status in outcomes[:-1] if status != HELD] == []
    assert of_root.read_text() == of_alice.read_text() == f"#!/bin/sh\necho {SECRET}\n"
    assert of_manager.read_text().split()[-1] == str(jobs[-1])
    assert [path.name for path in alice.work.iterdir()] == ["private"]
    assert SECRET not in bob.shell(f"grep -rs . . {server.home}; cat stolen", code=None).stdout

    job = bob.queue("echo plain; exit 1", output="out", error="out")
    bob.reaches(job, COMPLETED)
    assert root("logs", job).stdout == "plain\n"
    bob.shell(f"ln -sf {of_root} out")
    for reader in (root, server.admin, bob):
        assert "Permission denied" in reader("logs", job, code=None).stderr
        assert SECRET not in reader("why", job).stdout


def test_sandbox_is_its_owners(server):
    alice, bob = server.alice, server.bob
    alice.write("in.txt", "given\n")
    alice.write("job.sh", "#!/bin/sh\npwd > where; cat in.txt > out.txt; id -un >> out.txt\n", 0o755)
    text = "executable = job.sh\nshould_transfer_files = YES\ntransfer_input_files = in.txt\nqueue"
    alice.finishes(alice.submit(text))
    assert lines_of(alice.work / "out.txt") == ["given", alice.name]
    assert (alice.work / "out.txt").stat().st_uid == alice.uid
    spool = server.home / f"spool/{alice.uid}"
    assert (alice.work / "where").read_text().startswith(f"{spool}/")
    assert "Permission denied" in bob.shell(f"ls {spool}", code=2).stderr

    alice.write("job.sh", "#!/bin/sh\nexec sleep 100\n", 0o755)
    job = alice.submit(text)
    alice.reaches(job, RUNNING)
    orphan = until(lambda: next(spool.glob("*/**/in.txt"), None))
    os.kill(server.keeper_of(alice), 9)
    until(lambda: alice.ad(job)["NumJobStarts"] == 2 and not orphan.exists())


def test_log_is_made_again_as_its_owner_and_a_bad_one_holds_only_their_job(server):
    alice, bob = server.alice, server.bob
    log = alice.work / "job.log"
    job = alice.gated("g", log=log)
    until(lambda: "Job executing" in log.read_text())
    log.rename(alice.work / "job.log.1")
    alice.client.suspend(job)
    until(lambda: log.exists() and "suspended" in log.read_text())
    assert log.stat().st_uid == alice.uid
    log.unlink()
    alice.client.resume(job)
    alice.open("g")
    alice.finishes(job)
    until(lambda: "Job terminated" in log.read_text())
    assert (log.stat().st_uid, log.stat().st_mode & 0o002) == (alice.uid, 0)

    unwritable = alice.queue("true", log=alice.write("closed.log", "", 0o444))
    assert "closed.log: Permission denied" in alice.reaches(unwritable, HELD)["HoldReason"]
    with open(log, "a") as locked:
        fcntl.lockf(locked, fcntl.LOCK_EX)
        blocked = alice.queue("true", log=log)
        bob.finishes(bob.queue("true", log="bob.log"))
        until(lambda: "Job terminated" in (bob.work / "bob.log").read_text())
    until(lambda: f"005 ({blocked:03}.000.000)" in log.read_text())


def test_mail_is_sent_as_the_owner(unstarted):
    mail = unstarted.public_folder("mail")
    unstarted.install("sendmail", f'{{ echo "$@"; cat; }} > {mail}/.$USER; mv {mail}/.$USER {mail}/$(id -un)')
    alice = unstarted.start().alice
    alice.finishes(alice.submit("executable = /bin/true\nnotification = complete\nqueue"))
    until((mail / alice.name).exists)
    assert lines_of(mail / alice.name)[0] == f"-i {alice.name}"
