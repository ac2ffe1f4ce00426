"""Seeded checks over generated files, some against HTCondor's own library."""

import json
import random

from jobyard.errors import InputError
from jobyard.submit.commands import COMMANDS
from jobyard.words import split_words

PIECES = [
    *"$( ) $(a) $(Process) $(Item) $INT( $REAL( $Fnx( $SUBSTR(a, $CHOICE( $EVAL( $$( , : ; = \" ' \\".split(),  # noqa: SIM905
    *"1 0 -1 1e999 2G 1.5 true undefined a / x://y # [ ] { } + \u00b2 \u201c \udcff job.sh".split(),  # noqa: SIM905
    " ",
]
STARTS = ["queue ", "queue a in ", "queue a,b from (", "if ", "a = ", "+A = ", "+Iwd = ", "request_x = ", ""]


def test_any_file_gives_jobs_or_a_located_error(folder):
    chance = random.Random(1)
    starts = STARTS * 3 + [f"{name} = " for name, command in COMMANDS.items() if not command.ignored]
    accepted = 0
    for _ in range(3000):
        lines = [
            chance.choice(starts) + "".join(chance.choices(PIECES, k=chance.randint(1, 3))) for _ in range(2)
        ]
        text = "\n".join(["executable = job.sh", *lines, "queue in (1 x)"]).encode("utf-8", "surrogateescape")
        try:
            submission = folder.read_file(b"", text=text)
        except InputError as error:
            assert str(error).startswith("job.sub:"), text
        else:
            json.dumps(list(submission.ads()), allow_nan=False)
            accepted += 1
    assert accepted > 100


def test_quoted_arguments_arrive_as_written(folder):
    chance = random.Random(2)
    for _ in range(300):
        words = ["".join(chance.choices("ab '\"\\\t\xa0", k=chance.randint(0, 3))) for _ in range(3)]
        quoted = " ".join("'" + word.replace("'", "''").replace('"', '""') + "'" for word in words)
        assert split_words(folder.ad(f'arguments = "{quoted}"')["Arguments"]) == words


def test_macros_expand_as_in_htcondor(folder, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    import htcondor2

    chance = random.Random(3)
    macros = "$(f) $(no) $(no:d) $(no:$(n)) $$(f) $INT(n,%03d) $REAL(n) $SUBSTR(f,-3) $SUBSTR(f,1,-2) $Fp(f)"
    macros += " $Fd(f) $Fn(f) $Fxb(f) $Fqnx(f) $Fpn(f) $CHOICE(1,p,q) $(DOLLAR) x"
    for _ in range(100):
        path = chance.choice(["/a/b/c.tar.gz", "a/b.c", "plain", "a.b/c"])
        value = "|".join(chance.choices(macros.split(), k=4))
        lines = f"f = {path}\nn = {chance.randint(0, 9)} * 2\ndescription = <{value}>"
        assert folder.ad(lines)["JobDescription"] == htcondor2.Submit(lines).expand("description"), lines
