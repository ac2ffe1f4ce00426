import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness import JOBYARD

from jobyard.cli import main

RECORDINGS = Path(__file__).parent.parent / "data" / "classad"


@pytest.mark.parametrize("name", main.COMMANDS)
def test_help_has_examples_that_parse(yard, name):
    command = main.load(name)
    examples = yard(name, "--help").stdout.partition("\nexamples:\n")[2].splitlines()
    assert examples
    for example in examples:
        words = shlex.split(example.partition(" && ")[0].partition(" > ")[0], comments=True)
        if words[:2] == ["jobyard", name]:
            command._parse(command.parser(name), words[2:])


def test_mistakes_get_a_cause_and_a_next_step(yard):
    (yard.work / "script.sh").touch()
    for line, advice in {
        "sumbit x": "did you mean `jobyard submit`",
        "kill 1": "jobyard rm",
        "run": "no command",
        "run --memroy 1G -- true": "did you mean --memory",
        "run --memory lots -- true": "like 512MB",
        "run --time soon -- true": "like 90s",
        "run --count 0 -- true": "from 1 to",
        "run --count 99999999999 -- true": "from 1 to",
        "run --gpus 1.5 -- true": "whole number",
        "run --gpus nan -- true": "whole number",
        "run --engine cloud -- true": "no engine named",
        "run --output /dev/stdout -- true": "--wait",
        "run --output . -- true": "is a directory",
        "run -- 'ls | wc'": "sh -c",
        "run -- script.sh": "./script.sh",
        "run -- ./script.sh": "chmod +x",
        "submit absent.sub": "absent.sub",
        "q --where 'JobStatus = 1'": "==",
        "q --watch --json": "--watch",
        "q --source other": "no source",
        "show 1.": "not a job id",
        "wait 1 --timeout never": "not a duration",
        "daemon start --kill-jobs": "daemon stop",
        "edit 1": "NAME=VALUE",
        "run --output - -- true": "--wait",
        "run --memory 99999999T -- true": "too large",
        "console --port 70000": "at most 65535",
        "list slots --limit 1": "does not apply",
        "attach pool": "after --logs",
        "attach all --logs x": "choose another",
        "attach 'a b' --logs x": "cannot name a source",
        "detach nothing": "no source named",
        "events --after 17": "not a cursor",
        "events --after ''": "cursor is empty",
        "events --since soon": "not a time",
        "events --source pool": "no source named",
        "events --json --format seg": "not both",
        "events --log x --consumer c": "takes no --consumer",
        "events --consumer sink:x": "cannot name a consumer",
        "events --consumer c --forget": "no consumer named",
        "events --forget": "goes with --consumer",
        "submit flow.dag": "check the name",
    }.items():
        done = yard(*shlex.split(line), code=2)
        assert advice in done.stderr and not done.stdout, line
    assert yard.json("q") == yard.json("history") == []


def test_unknown_job(yard):
    for command in ("q", "history", "show", "why", "logs", "wait", "hold", "retry"):
        assert "there is no job 5.1" in yard(command, "5.1", code=1).stderr


def test_command_needs_no_double_dash_and_keeps_its_own(yard):
    assert yard("run", "--wait", "echo", "--count", "--", "x").stdout == "--count -- x\n"


def test_eval_gives_the_recorded_results_with_no_manager(yard):
    recorded = [json.loads(line) for line in (RECORDINGS / "expressions.jsonl").read_text().splitlines()]
    context = {name.lower(): ad for name, ad in json.loads((RECORDINGS / "context.json").read_text()).items()}
    my, target = (ad if isinstance(ad, str) else json.dumps(ad) for ad in (context["my"], context["target"]))
    lines = "".join(case["expr"] + "\n" for case in recorded)
    done = yard("eval", "--json", "--my", my, "--target", target, input=lines, env={**yard.env, "TZ": "UTC"})
    expected = [{key: case[key] for key in ("type", "value") if key in case} for case in recorded]
    assert [json.loads(line) for line in done.stdout.splitlines()] == expected
    assert yard.manager_pid() is None


def test_eval_for_people(yard):
    (yard.work / "ad").write_text("A = 2\n")
    done = yard("eval", "--my", "ad", "-A", "1 +", 'strcat("x", A)', code=2)
    assert done.stdout == '-2\n"x2"\n'


def test_output_that_cannot_be_written(yard):
    yard.sh("true", "--hold", "--count", 500)
    for script, code in (
        (f"{JOBYARD} q --json | head -c1; exit ${{PIPESTATUS[0]}}", 141),
        (f"{JOBYARD} q > /dev/full", 3),
        (f"{JOBYARD} run --wait -- echo hi >&- && {JOBYARD} eval <&-", 0),
    ):
        done = subprocess.run(["bash", "-c", script], env=yard.env, capture_output=True, text=True)
        assert done.returncode == code and "Traceback" not in done.stderr and "Exception" not in done.stderr


@pytest.mark.parametrize("words", [["run", "--", "true"], ["show", "1"], ["q"], ["q", "--json"]])
def test_quick_commands_import_nothing_heavy(yard, words):
    yard.sh("true", "--hold")
    script = "import sys; before = set(sys.modules); from jobyard.cli.main import main; main()\n"
    script += "print(*set(sys.modules) - before, file=sys.stderr)"
    loaded = subprocess.run(
        [sys.executable, "-c", script, *words], env=yard.env, capture_output=True, text=True
    )
    heavy = {
        "typing",
        "dataclasses",
        "pathlib",
        "socket",
        "shutil",
        "subprocess",
        "rich",
        "apsw",
        "jobyard.classad",
    }
    assert "jobyard.client.transport" in loaded.stderr and not heavy & set(loaded.stderr.split())
