import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import is_alive, kill, lines_of, until
from sinks.receivers import AWKWARD, event, events, failure

HANG = "sleep 600 & echo $! >>pids; echo $$ >>pids; echo stuck >&2; wait"


@pytest.fixture
def shell(make_sink):
    return lambda script, *lines: make_sink(
        "command", f"command = {json.dumps(['sh', '-c', script])}", *lines
    )


def test_events_are_lines_on_its_input(shell, tmp_path):
    sent = [*events(3000), event(3000, "hold", HoldReason=AWKWARD)]
    before = psutil.Process().children(), psutil.Process().num_fds()
    shell('tee "$JOBYARD_SINK.jsonl" | tee /dev/stderr').deliver(sent)
    assert list(map(json.loads, lines_of(tmp_path / "test.jsonl"))) == sent
    assert (psutil.Process().children(), psutil.Process().num_fds()) == before


def test_no_shell_reads_its_words(make_sink, tmp_path):
    make_sink("command", 'command = ["tee", "$HOME; *"]').deliver(events(1))
    assert json.loads((tmp_path / "$HOME; *").read_text()) == event(0)


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("seq 99999 >&2; printf 'no\\033 room\\n' >&2; exit 3 # s3cr", "99999 no  room"),
        ("exit 3", "sh exited with code 3"),
        ("kill -9 $$", "sh was killed by signal 9"),
    ],
)
def test_a_failure_is_told_in_one_short_line(shell, script, ending):
    message = failure(shell(script), events(1))
    assert message.endswith(ending) and message.isprintable() and len(message) < 600


def test_a_missing_program(make_sink):
    sink = make_sink("command", 'command = ["./absent", "s3cr"]')
    assert failure(sink, events(1)) == "cannot run ./absent: No such file or directory"


def test_the_deadline_ends_its_children_too(shell, tmp_path):
    assert failure(shell(HANG, "timeout = 1"), events(1)) == "sh was killed after 1s: stuck"
    until(lambda: [is_alive(int(pid)) for pid in lines_of(tmp_path / "pids")] == [False, False])


def test_close_ends_its_children_too(shell, tmp_path):
    sink = shell(HANG, 'timeout = "1h"')
    with ThreadPoolExecutor() as pool:
        delivery = pool.submit(failure, sink, events(1))
        until(lambda: len(lines_of(tmp_path / "pids")) == 2)
        sink.close()
        assert "killed" in delivery.result(10)
    until(lambda: not any(is_alive(int(pid)) for pid in lines_of(tmp_path / "pids")))


def test_a_child_left_in_the_background_is_neither_awaited_nor_killed(shell, tmp_path):
    shell("sleep 600 & echo $! >pid", 'timeout = "1h"').deliver(events(1))
    pid = int((tmp_path / "pid").read_text())
    assert is_alive(pid)
    kill(pid)
