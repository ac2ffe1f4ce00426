"""Follows a page from top to bottom in one shell, as its reader would."""

import contextlib
import os
import re
import shlex
import signal
import subprocess

from harness import until
from manual.pages import SHELLS, Command

from jobyard.config import load_config

_VARYING = r"\b(?:(?:\d{4}-)?\d\d-\d\d(?=[ T]\d\d:)|\d+:\d\d(?::\d\d)?|(?:\d+[hm] ?)*\d+s)\b"


def matches(shown, printed):
    """`...` stands for anything. Blanks, dates, times and durations may differ."""

    def plain(text):
        return " ".join(re.sub(_VARYING, "TIME", text).split())

    pattern = ".*".join(re.escape(plain(part)) for part in shown.split("..."))
    return re.fullmatch(pattern, plain(printed)) is not None


class Reader:
    def __init__(self, yard, scratch):
        self._yard, self._scratch, self._steps = yard, scratch, 0
        self._shell = subprocess.Popen(
            ["env", "--default-signal=INT", "bash"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=yard.env,
            cwd=yard.work,
            text=True,
            start_new_session=True,
        )
        self._ask("set -euo pipefail; echo")

    def close(self):
        os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()

    def follow(self, block):
        if "not-run" in block.marks:
            return
        if block.language == "toml" and block.marks.get("file", "config.toml") == "config.toml":
            self._configure(block)
        elif "file" in block.marks:
            directory = self._ask("pwd")
            with open(os.path.join(directory, block.marks["file"]), "w") as file:
                file.write(block.text)
        elif block.language == "python":
            script = self._new_file(block.text)
            self._run(block, [Command(block.line, f"python -W error::UserWarning {script}", None)])
        elif block.language in SHELLS:
            self._run(block, block.commands())

    def _configure(self, block):
        warnings = load_config(str(self._new_file(block.text))).warnings
        faults = [each for each in warnings if "has no account or group" not in each]
        assert not faults, f"{block.page}:{block.line}: {faults}"
        if "file" in block.marks:
            (self._yard.home / "config.toml").write_text(block.text)

    def _run(self, block, commands):
        may_fail, has_failed = "fails" in block.marks, False
        for command in commands:
            output = self._new_file("")
            line = f"source {self._new_file(command.text)} </dev/null >{output} 2>&1"
            if "until" in block.marks and command is commands[-1]:
                is_fine, printed = self._interrupt(line, output, block.marks["until"], command.shown)
            else:
                status = self._ask(f"{line} && echo 0 || echo $?" if may_fail else f"{line}; echo $?")
                has_failed |= status != "0"
                is_fine, printed = status == "0" or may_fail, output.read_text(errors="replace")
            story = f"{block.page}:{command.line}: {command.text}\nprinted:\n{printed}"
            assert is_fine and "Traceback" not in printed, story
            assert command.shown is None or matches(command.shown, printed), f"{story}\nnot:\n{command.shown}"
        assert has_failed == may_fail, f"{block.page}:{block.line}: no command failed"

    def _interrupt(self, line, output, text, shown):
        """Returns whether it was still running once it had printed the text, and what it had printed."""
        group = int(self._ask(f"set -m; {line} & set +m; echo $!"))

        def has_ended():
            return self._ask(f"kill -0 {group} 2>/dev/null && echo no || echo yes") == "yes"

        def has_printed():
            printed = output.read_text(errors="replace")
            return text in printed and (shown is None or matches(shown, printed))

        def send(number):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, number)

        try:
            until(lambda: has_printed() or has_ended(), 100)
            result = not has_ended(), output.read_text(errors="replace")
            until(lambda: send(signal.SIGINT) or has_ended(), 100)
        finally:
            send(signal.SIGKILL)
        return result

    def _ask(self, line):
        """The answer is empty if `set -e` has ended the shell."""
        self._shell.stdin.write(f"{line}\n")
        self._shell.stdin.flush()
        return self._shell.stdout.readline().removesuffix("\n")

    def _new_file(self, text):
        self._steps += 1
        path = self._scratch / f"step-{self._steps}"
        assert shlex.quote(str(path)) == str(path)
        path.write_text(text)
        return path
