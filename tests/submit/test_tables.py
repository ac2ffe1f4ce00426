"""`queue from table`. The rows are those that HTCondor 25 reads from the same text."""

import pytest

ARGUMENTS = "arguments = [$(a)] [$(b)]\n"
ROWS = ["[1] [x y]", "[2 3] [z ,w]", "[4] []"]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("from table i.csv", ROWS),
        ("b,a FROM TABLE i.csv", ROWS),
        ("from table cat i.csv |", ROWS),
        ("from table [1:] i.csv", ROWS[1:]),
        ("2 from [:1] table i.csv", ROWS[:1] * 2),
        ("from table (\na,b\n1,x y\n)", ROWS[:1]),
        ("from table(\na,b\n1,x y\n)", ROWS[:1]),
        ("a,b from table(header=none) i.csv", ["[a] [b]", *ROWS]),
        ("from table(sep=;, header=1) (\ntitle\na;b\n1,5;2\n)", ["[1,5] [2]"]),
        ("a,b from table", ["[p] [q]"]),
    ],
)
def test_rows(folder, statement, expected):
    folder.write("i.csv", "a , b\n1,x y\n2 3 , z ,w\n4\n")
    folder.write("table", "p q\n")
    submission = folder.read(f"{ARGUMENTS}queue {statement}")
    assert [ad["Args"] for ad in submission.ads()] == expected
    assert submission.warnings == []


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("from table (\na b\n1\n)", "`a b` in the table's header"),
        ("from table (\na,A\n1,2\n)", "named twice"),
        ("from table(bogus) i.csv", "not an option"),
    ],
)
def test_errors(folder, statement, cause):
    assert cause in folder.error(f"queue {statement}")


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("x from table (\na,b\n1,2\n)", "x is not in it"),
        ("from table (\na,b\n)", "no items"),
        ('from table (\na,b\n"1,2",3\n)', "double quotes do not group"),
    ],
)
def test_warnings(folder, statement, cause):
    assert cause in folder.warning(f"batch_name = $(b)\nqueue {statement}")
