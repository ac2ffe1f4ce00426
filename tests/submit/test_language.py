"""Macros, queue forms, conditionals and includes."""

import pytest


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("arguments = $(date +%s) $$(a) $$$(Process) ${x} $FOO(x)", ["$(date +%s) $$(a) $$0 ${x} $FOO(x)"]),
        ("x = $(x:7) y\narguments = $(x) $(no:a(b)c) $(no:-1)", ["7 y a(b)c -1"]),
        ("process = tt\narguments = $(process) $(ProcId)", ["tt 0"]),
        ("s_a = 1\ns_b = 2\narguments = $(s_$(Item))\nqueue in (a b)", ["1", "2"]),
        ("arguments = $INT($(Process) * 3,%02ld) $Fn($(Item))\nqueue in (a.x b/c.y)", ["00 a", "03 c"]),
        ("f = /a/b/c/d.tar.gz\narguments = $Fdd(f) $Fpb(f) $BASENAME(f,.tar.gz)", ["b/c/ /a/b/c d"]),
        ("arguments = $RANDOM_INTEGER(4,5,2) $RANDOM_CHOICE(a,a)\nqueue 2", ["4 a", "4 a"]),
        ("b = 7\narguments = $(a)\nqueue a from (\n$(b)\np$(Process)\n)", ["7", "p1"]),
        ("arguments = [$(a)] [$(b:-)]\nqueue a,b from (\nx , y\nw\n,z\n)", ["[x] [y]", "[w] [-]", "[] [z]"]),
        ("arguments = [$(a)] [$(b)]\nqueue a,b from (\np q\x1fr,s\n)", ["[p q] [r,s]"]),
        ("queue arguments from (\na b\nc\n)", ["a b", "c"]),
        ("arguments = $(a)\nqueue a in (x\ny)", ["x", "y"]),
        ("if false\nqueue a in (\nendif\n)\nelse if yes\narguments = b\nendif\nqueue", ["b"]),
        ("include command : echo arguments = made", ["made"]),
        ("args = short", ["short"]),
    ],
)
def test_expansion(folder, lines, expected):
    assert folder.column(lines) == expected


def test_random_values_are_drawn_for_each_job(folder):
    assert len(set(folder.column("arguments = $RANDOM_INTEGER(0,1000000)\nqueue 50"))) > 1


def test_the_command_line_outranks_the_file_which_may_extend_it(folder):
    lines = "a = file\nb = $(b) more\narguments = $(a) $(b)\nrequest_memory = 1"
    ad = folder.ad(lines, assignments=["a=typed", "b=base", "RequestMemory=2GB", "+Tag=3"])
    assert (ad["Args"], ad["RequestMemory"], ad["Tag"]) == ("typed base more", 2048, 3)


def test_what_jobs_share_is_stored_once(folder):
    lines = "arguments = $(Process)\noutput = $(Cluster)\n+A = 1\nqueue 2\n+A = true\nqueue"
    (cluster,) = folder.read(lines).clusters
    assert cluster.varying == {"Args": ["0", "1", "2"], "A": [1, 1, True]}
    assert (cluster.id, cluster.ad["Out"]) == (42, "42")


@pytest.mark.parametrize("mistake", ["request_cpus = 1 +", "queue\nexecutable = absent\nqueue"])
@pytest.mark.parametrize("output", ["out", "out.$(Cluster)"])
def test_a_mistake_reserves_no_id(folder, output, mistake):
    assert folder.error(f"output = {output}\n{mistake}").startswith("job.sub:")
    assert folder.ids_reserved == 0
