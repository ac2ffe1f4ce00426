import os
import pty
import select
import subprocess

import pytest
from harness import JOBYARD, until

HOSTILE = "\x1b[2J[bold]x\n9.0  forged\u202e"


class Terminal:
    def __init__(self, yard, *words, **environment):
        self._master, slave = pty.openpty()
        env = {name: value for name, value in yard.env.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
        self.process = yard.spawn(*words, stdin=slave, stdout=slave, stderr=slave, env=env | environment)
        self._slave, self.text = slave, ""

    def shows(self, text):
        while select.select([self._master], [], [], 0)[0]:
            self.text += os.read(self._master, 65536).decode(errors="replace")
        return text in self.text

    def finish(self):
        until(lambda: self.shows("") and self.process.poll() is not None)
        self.shows("")
        os.close(self._master)
        os.close(self._slave)
        return self.process.returncode


def test_users_text_stays_text(yard):
    yard("run", "--name", HOSTILE, "--", "sh", "-c", 'echo "$0" >&2; exit 1', HOSTILE)
    yard("run", "--hold", "--name", HOSTILE, "--", "echo", HOSTILE)
    yard("release", 2)
    yard("wait", 1, 2, code=1)
    yard.gated("g", "--name", HOSTILE)
    yard("hold", 3, "--reason", HOSTILE)
    for line in (
        "q",
        "q 3",
        "history",
        "show 1",
        "why 1",
        "why 3",
        "wait 3",
        "q --attrs HoldReason",
        "q --watch",
    ):
        done = yard(*line.split(), code=None)
        text = done.stdout + done.stderr
        assert "[bold]" in text and not {"\x1b", "\u202e"} & set(text), line
        assert not any(row.startswith("9.0") for row in text.splitlines()), line


@pytest.mark.parametrize("words", [["wait", 1], ["q", "--watch"]])
def test_progress_bar_on_a_terminal(yard, words):
    yard.gated("g", "--count", 3, "--name", "[bold]sweep")
    terminal = Terminal(yard, *words)
    until(lambda: terminal.shows("0/3 in") and terminal.shows("1 idle, 2 running"))
    yard.open("g")
    assert terminal.finish() == 0
    assert "\x1b[" in terminal.text and (words[0] == "wait" or "[bold]sweep" in terminal.text)


def test_no_colour_means_no_animation(yard):
    yard.gated("g")
    terminal = Terminal(yard, "q", "--watch", NO_COLOR="1")
    until(lambda: terminal.shows("1 running"))
    yard.open("g")
    assert terminal.finish() == 0 and "\x1b" not in terminal.text


def test_run_wait_tells_a_person_why_nothing_happens(yard):
    yard.gated("g", "--cpus", 2)
    terminal = Terminal(yard, "run", "--wait", "--", "true")
    until(lambda: terminal.shows("waits for resources"))
    yard.open("g")
    assert terminal.finish() == 0


def test_history_lists_the_latest_and_says_so(yard):
    yard("wait", yard.sh("true", "--count", 60))
    done = yard("history")
    assert len(done.stdout.splitlines()) == 51 and "--limit" in done.stderr
    assert len(yard.json("history")) == 60
    assert yard("history", 1, "--limit", 2, "--attrs", "procid,Absent").stdout.split()[2:] == [
        "0",
        "undefined",
        "1",
        "undefined",
    ]


def completed(yard, shell, script):
    env = {**yard.env, "PATH": f"{os.path.dirname(JOBYARD)}:{yard.env['PATH']}", "HOME": str(yard.work)}
    return subprocess.run(
        [shell, "-c", script], env=env, capture_output=True, text=True, check=True
    ).stdout.split()


def test_completion_in_bash(yard):
    def offers(*words):
        typed = f"COMP_WORDS=(jobyard {' '.join(words)}); COMP_CWORD={len(words)}"
        script = f'eval "$(jobyard completion bash)"; {typed}; _jobyard; echo "${{COMPREPLY[@]}}"'
        return completed(yard, "bash", script)

    assert offers("re") == ["release", "retry"]
    assert offers("run", "--checkpoint-e") == ["--checkpoint-exit-code", "--checkpoint-every"]
    assert (offers("checkpoint", "l"), offers("checkpoint", "list", "l")) == (["list"], [])
    assert offers("daemon", "st") == ["start", "stop", "status"]
    assert offers("rm", "''") == [] and yard.manager_pid() is None
    yard.sh("true", "--hold", "--count", 2)
    assert offers("rm", "''") == ["1"]
    assert offers("why", "1.") == ["1.0", "1.1"]


@pytest.mark.tools
def test_completion_in_zsh_and_fish(yard):
    zsh = 'eval "$(jobyard completion zsh)"; compadd() { shift; print -- $@ }; '
    zsh += "words=(jobyard run --n); CURRENT=3; $_comps[jobyard]"
    assert completed(yard, "zsh", zsh) == ["--name", "--no-rerun"]
    fish = "jobyard completion fish | source; complete -C 'jobyard run --n'"
    assert completed(yard, "fish", fish) == ["--name", "--no-rerun"]
