"""Lines that are valid but mistaken, their correct neighbours, and advice that fits the mistake."""

import pytest


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        ("periodic_remove = JobStatsu == 5", "did you mean JobStatus?"),
        ("retry_until = MY.ExitCod =?= 3", "did you mean ExitCode?"),
        ("on_exit_hold = isUndefined(ExitCod)", "did you mean ExitCode?"),
        ("+PeriodicHold = Wibble > $(Process)\nqueue 300", "reads Wibble, which nothing sets"),
        ("periodic_hold = n > 1\nn = 2\narguments = $(n)", "did you mean $(n)?"),
        ("periodic_hold = DiskUsage > RequestDisk", "not measured"),
        ("transfer_output_files = *.csv", "not expanded"),
        ("transfer_output_files = a b$(Process)\nqueue 9", "put commas"),
        ('transfer_output_remaps = "a=b, c=d"', "with ;"),
        ('transfer_output_remaps = "a = ~/b"', "$ENV(HOME)"),
        ('transfer_output_remaps = "b=c"\ntransfer_output_files = a', "`b` is not among"),
        ("environment = A=1 B=2", "B is not set"),
        ("environment = A=1,B=2", "B is not set"),
        ("output = o\nqueue 2", "several jobs write to `o`"),
        ("error = e.$(Item)\nqueue 2 in (a b)", "several jobs write to `e.a`"),
        ("output = ~/o.txt", "$ENV(HOME) in place of ~"),
        ("log = $HOME/x", "$ENV(HOME) in place of $HOME"),
        ("initialdir = ${SCRATCH}", "$ENV(SCRATCH)"),
        ("output = $(HOME)/x", "$ENV(HOME)"),
        ("queue input matching ~/*.dat", "$ENV(HOME)"),
    ],
)
def test_warnings(folder, lines, text):
    warning = folder.warning(lines)
    assert warning.startswith("job.sub:2: ")
    assert text in warning


@pytest.mark.parametrize(
    "lines",
    [
        "periodic_hold = currenttime - QDate > Limit && ImageSize > Nested.x\n+Limit = 5\n+Nested = [x = 1]",
        "periodic_release = [a = 1; b = a].b == 1 && (Go ?: false) && Later =!= undefined",
        'transfer_output_files = d/a, e\noutput = o\ntransfer_output_remaps = "a=x; e/f=y; o=z,1"',
        'transfer_output_files = d/\ntransfer_output_remaps = "a=x"',
        'transfer_output_files = a b\ntransfer_output_remaps = "a b=x"',
        'transfer_output_remaps = "a=x"',
        "environment = A=1; B=-Xmx1g -Dx=y",
        'environment = "A=1 B=2"',
        "output = o\nerror = o",
        '+JobId = "$(ClusterId).$(ProcId)"\noutput = worker-$F(MY.JobId).out\nqueue 2',
        "periodic_remove = (RemoteWallClockTime - CumulativeSuspensionTime) > 60",
        "output = /dev/null\nlog = l\nqueue 2",
        "output = o\ninitialdir = $(Item)\nqueue in (a b)",
    ],
)
def test_correct_lines_are_quiet(folder, lines):
    folder.write("a/x")
    folder.write("b/x")
    assert folder.read(lines).warnings == []


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        ("executable = https://example.org/run.sh", "list it in transfer_input_files"),
        ("executable = docker://debian", "container_image"),
        ("executable = $HOME/run.sh", "$ENV(HOME)"),
        ("queue x from ~/list", "$ENV(HOME)"),
        ("include : $HOME/common", "$ENV(HOME)"),
        ("+ProjectName = My Project", '`"My Project"`'),
        ("+SingularityImage = /images/a.sif", '`"/images/a.sif"`'),
        ("n = 3\nqueue n", "`queue $(n)`"),
        ("n = 3\nqueue ${n} * 2", "`queue $(n) * 2`"),
    ],
)
def test_advice(folder, lines, advice):
    assert advice in folder.error(lines).partition("\n")[2]


def test_memory_usage_is_kept_as_a_starting_value(folder):
    submission = folder.read("+MemoryUsage = 60 * 2 / 3\nrequest_memory = MemoryUsage * 3 / 2")
    assert [ad["MemoryUsage"] for ad in submission.ads()] == [{"expr": "60 * 2 / 3"}]
    assert submission.warnings == []
