import os
import ssl
import subprocess
import sys
import tempfile

import pytest
from harness import REMOVED, until
from sandbox.jobs import LIST_FILES, files_under, held, home, spooled, start, succeed, write

TREE = {"data/a": "a", "data/deep/b": "b", "sub/in.txt": "in", "top level.txt": "top"}


def test_inputs_arrive_as_htcondor_names_them(yard):
    write(home(yard), TREE)
    write(yard.work, {"far%/one": "1", "far%/two": "2"})
    listed = f"data, data/deep/, sub/in.txt, top level.txt, ../far%/one, file://{yard.work}/far%25/two"
    arrived = succeed(yard, LIST_FILES, f"transfer_input_files = {listed}")
    assert arrived == ["b", "data/a", "data/deep/b", "in.txt", "one", "top level.txt", "two"]


def test_preserved_paths_ignore_trailing_slashes_and_never_leave_the_sandbox(yard):
    write(home(yard), TREE)
    write(yard.work, {"up": "", "far/away": ""})
    listed = f"data/deep/, ./sub/in.txt, ../up, {yard.work}/far/away"
    arrived = succeed(yard, LIST_FILES, f"transfer_input_files = {listed}\npreserve_relative_paths = true")
    assert arrived == ["away", "data/deep/b", "sub/in.txt", "up"]


def test_inputs_are_copies_with_their_modes_and_links_do_not_loop(yard):
    write(home(yard), TREE)
    (home(yard) / "data/a").chmod(0o750)
    (home(yard) / "data/link").symlink_to("../sub/in.txt")
    (home(yard) / "data/deep/loop").symlink_to("..")
    os.mkfifo(home(yard) / "data/pipe")
    script = "stat -c %a data/a; readlink data/deep/loop; ls data; echo x > data/a; echo x > data/link"
    assert succeed(yard, script, "transfer_input_files = data") == ["750", "..", "a", "deep", "link"]
    assert (home(yard) / "data/a").read_text() + (home(yard) / "sub/in.txt").read_text() == "ain"


def test_an_undeclared_input_is_not_there(yard):
    write(home(yard), {"undeclared": "x"})
    job = start(yard, "cat undeclared")
    yard("wait", job, code=1)
    assert yard.ad(job)["ExitCode"] == 1
    assert "No such file" in yard("logs", job, "--stderr").stdout


def test_the_job_runs_its_own_copy_in_a_private_directory(yard):
    write(home(yard), TREE)
    script = 'pwd; echo $_CONDOR_SCRATCH_DIR; dirname "$0"; stat -c %a .; ls; ls /proc/$$/fd; cat'
    lines = succeed(yard, script, "input = sub/in.txt")
    assert lines[0].startswith(f"{yard.home}/spool/")
    assert lines[1:6] == [lines[0]] * 2 + ["700", "in.txt", "job.sh"]
    assert not {"3", "4"} & set(lines[6:-1])
    assert lines[-1] == "in"
    assert not os.access(yard.work / "job.sh", os.X_OK)


def test_an_executable_that_is_not_transferred_runs_where_it_is(yard):
    write(home(yard), {"sub/task.sh": "ls", "sub/tool": "#!/bin/sh\necho tool"})
    (home(yard) / "sub/tool").chmod(0o755)
    common = "transfer_executable = false\ntransfer_input_files = sub/\n"
    assert succeed(yard, "", common + "executable = /bin/sh\narguments = task.sh") == ["task.sh", "tool"]
    assert succeed(yard, "", common + "executable = tool") == ["tool"]


def test_a_missing_input_holds_the_job_until_it_is_there(yard):
    code, reason = held(yard, "cat late", "transfer_input_files = late")
    assert (code, reason) == (13, f"cannot transfer the input {home(yard)}/late: No such file or directory")
    write(home(yard), {"late": "here"})
    yard("release", "1.0")
    yard("wait", "1.0")
    assert yard("logs", "1.0").stdout == "here"


def test_a_missing_directory_is_named_as_such(yard):
    assert held(yard, "", "initialdir = nowhere")[0] == 14
    assert held(yard, "", "output = nowhere/out")[0] == 7


def test_a_site_url_says_what_is_missing_and_runs_once_it_is_mapped(yard):
    commands = "+WantFlocking = true\ntransfer_input_files = osdf:///ospool/ap40/data/in.txt"
    code, reason = held(yard, "cat in.txt", commands)
    assert code == 13
    assert all(words in reason for words in ("[locations]", "config.toml", '"osdf:///ospool" = '))
    assert not (yard.home / "spool").exists()
    write(yard.work, {"mirror/ap40/data/in.txt": "mapped"})
    yard.configure(f'gpus = []\n[locations]\n"osdf:///ospool" = "{yard.work}/mirror"')
    assert succeed(yard, "cat in.txt", commands) == ["mapped"]


def test_downloads_follow_redirects_and_outlast_a_passing_error(web, yard):
    answers = [(b"", 503), (b"busy\n", 200)]
    web.routes["/a/plain.txt?token=1"] = web.routes["/caf%C3%A9"] = b"plain\n"
    web.routes["/moved"] = lambda request: request.reply(b"", 302, Location="/a/plain.txt?token=1")
    web.routes["/busy"] = lambda request: request.reply(*answers.pop(0))
    web.routes["/private"] = lambda request: request.reply(request.headers["Authorization"].encode())
    urls = [web.url + path for path in ("/a/plain.txt?token=1", "/café", "/moved", "/busy")]
    urls.append(web.url.replace("//", "//me:secret@") + "/private")
    script = "cat plain.txt café moved busy private"
    lines = succeed(yard, script, f"transfer_input_files = {','.join(urls)}", transfer="IF_NEEDED")
    assert lines == ["plain", "plain", "plain", "busy", "Basic bWU6c2VjcmV0"]
    assert files_under(home(yard)) == {}


def cut_short(request):
    request.reply(b"half", **{"Content-Length": 100})


def stall(request):
    cut_short(request)
    request.server.closing.wait()


def drip(request):
    request.reply(b"", **{"Content-Length": 100_000})
    while not request.server.closing.wait(0.02):
        request.wfile.write(b".")


@pytest.mark.parametrize(
    ("route", "words"),
    [(None, "answered 404"), (cut_short, "96 bytes short"), (stall, "silent for 0.5"), (drip, "sends under")],
)
def test_a_bad_download_holds_the_job_and_keeps_its_token_secret(web, yard, route, words):
    web.routes["/in?secret"] = route
    code, reason = held(yard, "", f"transfer_input_files = {web.url}/in?secret\n+TransferTimeout = 0.5")
    assert code == 13
    assert reason.startswith(f"cannot fetch the input {web.url}/in: ")
    assert words in reason


def test_removal_interrupts_a_download_at_once(web, yard):
    yard.configure('gpus = []\nkill_grace = "10m"')
    web.routes["/in"] = stall
    job = start(yard, "", f"transfer_input_files = {web.url}/in")
    until(lambda: web.requests)
    yard("rm", job)
    until(lambda: yard.events(job)[-1] == "abort")
    assert yard.ad(job)["JobStatus"] == REMOVED
    assert spooled(yard) == []


@pytest.mark.tools
def test_https_checks_the_certificate(web, yard, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    web.socket = context.wrap_socket(web.socket, server_side=True)
    web.routes["/in"] = b"secure"
    commands = f"transfer_input_files = {web.url.replace('http', 'https')}/in"
    assert "certificate verify failed" in held(yard, "cat in", commands)[1]
    yard("daemon", "stop", "--kill-jobs")
    yard.env["SSL_CERT_FILE"] = str(certificate)
    assert succeed(yard, "cat in", commands) == ["secure"]


@pytest.mark.parametrize("depth", [0, 60])
def test_tmpdir_is_the_scratch_directory_unless_sockets_would_not_fit(make_yard, depth):
    with tempfile.TemporaryDirectory(dir="/tmp", suffix="x" * depth) as folder:
        yard = make_yard(folder)
        script = f"{sys.executable} -c 'import multiprocessing as m; m.Manager()' && pwd && echo $TMPDIR"
        try:
            scratch, tmpdir = succeed(yard, script, "environment = TMPDIR=/tmp")
        finally:
            yard.close()
    assert tmpdir == ("/tmp" if depth else scratch)


@pytest.mark.parametrize(
    ("listed", "read", "expected"),
    [("one/a, dir", "one/a a dir/b", "113"), ("one/a, two/a, dir/", "one/a two/a a dir/b b", "12233")],
)
def test_if_needed_serves_a_job_that_expects_either_name(yard, listed, read, expected):
    write(yard.work, {"one/a": "1", "two/a": "2", "dir/b": "3", "run.sh": f"#!/bin/sh\ncat {read} $1"})
    commands = f"executable = run.sh\ntransfer_input_files = {listed}\noutput = out\nqueue"
    yard.submit(commands, "--wait")
    assert (yard.work / "out").read_text() == expected
    yard("wait", yard.submit(commands, "arguments=job.sub"), code=1)
    assert "`should_transfer_files = NO` runs it in" in yard.why(2)
