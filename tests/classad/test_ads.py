"""Layered ads, values and what can be read off a tree."""

import subprocess
import sys

import pytest

from jobyard.classad import (
    ERROR,
    UNDEFINED,
    ClassAd,
    attribute_nodes,
    conjuncts,
    evaluate,
    format_value,
    parse,
    parse_ad,
    references,
    truth,
    unparse,
)


def test_earlier_layers_win_in_any_spelling():
    ad = ClassAd({"cpus": 4, "Gone": None}, {"Cpus": 1, "Gone": 1, "Twice": {"expr": "CPUS * 2"}})
    assert [ad.evaluate(name) for name in ("Cpus", "twice", "Gone", "Missing")] == [
        4,
        8,
        UNDEFINED,
        UNDEFINED,
    ]
    assert "GONE" in ad
    assert "Missing" not in ad
    assert ad.lookup("Missing") is None


def test_large_layers_ignore_case_too():
    assert ClassAd({f"Name{number}": number for number in range(1000)}).evaluate("NAME999") == 999


@pytest.mark.parametrize("stored", [{"expr": "1 +"}, 2**70, object()])
def test_an_invalid_stored_value_is_error(stored):
    assert ClassAd({"a": stored}).evaluate("a") is ERROR


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("{time(), CurrentTime}[1]", "90000"),
        ('formatTime(time(), "%j")', '"002"'),
        ("currentTime()", 'absTime("1970-01-02T01:00:00-00:00")'),
        ("dayTime() + timeZoneOffset()", 'relTime("01:00:00")'),
        ("random(5) < 5 && random() < 1", "true"),
        ("random(0)", "error"),
        ("5 / 4.0", "1.25"),
    ],
)
def test_values_at_a_fixed_time(text, shown):
    assert format_value(evaluate(parse(text), now=90000.9)) == shown


def test_truth():
    assert [truth(value) for value in (True, 0, 0.5, "true", UNDEFINED, ERROR)] == [
        True,
        False,
        True,
        None,
        None,
        None,
    ]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("MY.A + TARGET.Memory", "a b memory"),
        ('MY["a"]', "a b"),
        ("MY[strcat(x)]", "* x"),
        ("eval(x)", "* x"),
        ("random(2) + time()", "random() time()"),
        ("CurrentTime", "currenttime time()"),
        ("[x = 1].Owner", "owner"),
    ],
)
def test_references(text, names):
    assert references(parse(text), parse_ad("[a = B; b = a]")) == set(names.split())


def test_clauses_and_their_attributes():
    expr = parse("(TARGET.Memory > Need && (a || b)) && target.memory < MY.Most")
    assert list(map(unparse, conjuncts(expr))) == [
        "TARGET.Memory > Need",
        "a || b",
        "target.memory < MY.Most",
    ]
    assert list(map(unparse, attribute_nodes(expr))) == ["TARGET.Memory", "Need", "a", "b", "MY.Most"]


def test_regex_is_imported_only_for_a_pattern():
    program = (
        "import sys, jobyard.classad as c; c.evaluate(c.parse('size(\"\")')); print('regex' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
