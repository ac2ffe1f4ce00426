"""Each error and warning names its line and its cause, and gives a next step on a line of its own."""

import os

import pytest

from jobyard.submit import limits
from jobyard.submit.commands import COMMANDS

DOUBLING = "a0 = xx\n" + "".join(f"a{n + 1} = $(a{n})$(a{n})\n" for n in range(30))
CHAIN = "".join(f"a{n} = $(a{n + 1})\n" for n in range(200))


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ("a = $(b)\nb = $(a)\narguments = $(a)", 3, "loop: $(a) uses $(b) uses $(a)"),
        ("include : job.sub", 2, "includes itself"),
        (DOUBLING + "arguments = $(a30)", 22, "grows to more than"),
        ("x = xx\n" + "x = $(x)$(x)\n" * 30, 22, "grows to more than"),
        (CHAIN + "arguments = $(a0)", 65, "nest more than 64"),
        ("arguments = " + "$(" * 500 + ")" * 500, 2, "nest more than 64"),
        ("queue 99999999999", 2, "the limit is 1,000,000"),
        ("queue 600000\nqueue 600000", 3, "the limit is 1,000,000"),
        (f"arguments = {'x' * 9000}$(Process)\nqueue 200000", 2, "more than 1,024 MB"),
        ("request_memory = 99999999999T", 2, "more than any machine has"),
        ("request_memory = 1,5GB", 2, "decimal mark"),
        ("request_memory = -1", 2, "not a size"),
        ("request_memroy = 2GB", 2, "did you mean request_memory?"),
        ("request memory = 2GB", 2, "did you mean `request_memory = 2GB`?"),
        ("+Name = \u201cx\u201d", 2, "typographic quotes"),
        ("n = 2 # two\nrequest_cpus = $(n)", 3, "comment after its value"),
        ('requirements = "Memory > 1"', 2, "is a string"),
        ("+Cmd = 5", 2, "must be a string"),
        ("universe = parallel", 2, "several machines"),
        ("universe = vanila", 2, "did you mean vanilla?"),
        ("universe = docker", 2, "needs an image"),
        ("hold = maybe", 2, "neither true nor false"),
        ("kill_sig = SIGNOPE", 2, "not a signal"),
        ('environment = "A"', 2, "not NAME=VALUE"),
        ("transfer_output_remaps = a", 2, "not NAME = NEW_NAME"),
        ("executable = sh", 2, "PATH is not searched"),
        ("executable = .", 2, "not a file"),
        ("output = out/", 2, "is a directory"),
        ("arguments = $INT(nope)", 2, "not a number"),
        ("arguments = $INT(1,%s)", 2, "not a format"),
        ("arguments = $CHOICE(Process,a,b)\nqueue 3", 2, "no choice number 2"),
        ("arguments = a\0b", 2, "NUL byte"),
        ("queue x form list", 2, "did you mean from?"),
        ("queue x in (\na", 2, "never closed"),
        ("queue x in [::-1] (a)", 2, "does not step forward"),
        ("queue x from false |", 2, "failed with status 1"),
        ("if true", 2, "never closed"),
        ("endif", 2, "no if before it"),
        ("x @=end", 2, "never closed"),
        ("error : not here", 2, "not here"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_errors(folder, lines, line, cause):
    message = folder.error(lines)
    assert message.startswith(f"job.sub:{line}: ")
    assert cause in message
    assert message.count("\n  ") == 1


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("arguements = x", "did you mean arguments?"),
        ("out = x", "did you mean output?"),
        ("output = $(Proces)", "did you mean $(Process)?"),
        ("output = ${Process}", "did you mean $(Process)?"),
        ("output = o # mine", "comment after its value"),
        ("arguments = \u201ca b\u201d", "typographic quotes"),
        ("stdout = a\noutput = b", "another spelling of output"),
        ("notify_user = ada@example.org", "notification is never unless set"),
        ("log_format = json", "no effect without log"),
        ("log_xml = true\nlog_format = json\nlog = l", "log_format overrides log_xml"),
        ("ec2_ami_id = x", "has no effect here"),
        ("require_gpus = Capability > 7", "without request_gpus"),
        ('+Owner = "root"', "sets Owner itself"),
        ("input = in.$(Process)\nqueue 500", "`in.0` does not exist, nor do 499 more"),
        ("initialdir = absent", "directory `absent` does not exist"),
        ("container_image = absent.sif", "`absent.sif` does not exist"),
        ("transfer_input_files = osdf:///a", "config.toml"),
        ("queue x in (a b)", "nothing uses $(x)"),
        ("queue input,b from (\njob.sh,1,\njob.sh,2,\n)", "ends in a comma"),
        ("queue args,b from (\nargs,b\nx,1\n)", "looks like a header"),
        ("queue args,b from (\nx;1\ny;2\n)", "semicolons"),
        ("queue args,b from (\nTitle\ny,2\n)", "first row has no value"),
    ],
)
def test_warnings(folder, lines, cause):
    warning = folder.warning(lines)
    assert warning.startswith("job.sub:2: ")
    assert cause in warning


def test_what_clients_write_by_default_is_silent(folder):
    lines = "machine_count = 1\nnotification = never\nrequirements =\n+projectname =\nrequest_memory = 512.0"
    assert folder.read(lines).warnings == []


@pytest.mark.parametrize("name", [name for name, command in COMMANDS.items() if command.ignored])
def test_a_command_without_effect_is_named(folder, name):
    command = COMMANDS[name]
    value = "false" if any(value is True for value in command.harmless) else "2"
    assert f"{name} has no effect here" in folder.warning(f"{name} = {value}")


@pytest.mark.parametrize("source", ["/dev/zero", "yes |"])
def test_an_endless_source_is_cut_off(folder, monkeypatch, source):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1024**2)
    assert "more than 1 MB" in folder.error(f"queue x from {source}")


def test_a_command_that_hangs_is_stopped(folder, monkeypatch):
    monkeypatch.setattr(limits, "COMMAND_SECONDS", 0.05)
    assert "has not finished" in folder.error("queue x from sleep 100 |")


def test_a_script_with_windows_line_ends_is_refused(folder):
    folder.write("job.sh", "#!/bin/sh\r\n")
    assert "Windows line ends" in folder.error("")


def test_no_path_of_a_single_job_is_examined(folder, monkeypatch):
    examined = []
    for name in ("stat", "listdir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path, real=real, **kw: examined.append(path) or real(path, **kw))
    lines = "input = in/$(Process)\noutput = out/$(Process)/o\nerror = logs/$(Process)\nqueue 1000"
    assert len(folder.read(lines).warnings) == 3
    assert len(examined) < 15
