"""Oversized input is refused, or is ERROR, and quickly."""

import time

import pytest

from jobyard.classad import (
    ERROR,
    ClassAd,
    ClassAdSyntaxError,
    evaluate,
    next_change,
    parse,
    references,
    unparse,
)
from jobyard.classad.limits import MAX_DEPTH, MAX_TEXT

NESTINGS = ["({})", "{{{}}}", "[a = {}]", "int({})", "!{}", "({}).a", "true ? 1 : {}", "x[{}]"]


def nested(template, depth):
    text = "1"
    for _ in range(depth):
        text = template.format(text)
    return text


def chain(template, first, length=100):
    """An ad in which a0 is made from a1, a1 from a2, and so on."""
    links = {f"a{number}": {"expr": template.replace("@", f"a{number + 1}")} for number in range(length)}
    return ClassAd(links, {f"a{length}": first})


@pytest.mark.parametrize("template", NESTINGS)
def test_deep_nesting_is_refused(template):
    with pytest.raises(ClassAdSyntaxError, match="levels deep"):
        parse(nested(template, 2000))


@pytest.mark.parametrize("template", [template for template in NESTINGS if template != "({}).a"])
def test_nesting_up_to_the_limit_parses_and_prints(template):
    text = unparse(parse(nested(template, MAX_DEPTH - 1)))
    assert unparse(parse(text)) == text


def test_nesting_up_to_the_limit_evaluates():
    assert evaluate(parse(nested("int({})", MAX_DEPTH - 1))) == 1


def test_long_text_is_refused():
    with pytest.raises(ClassAdSyntaxError, match="shorten"):
        parse(" " * MAX_TEXT + "1")


@pytest.mark.parametrize(("op", "expected"), [("||", True), ("&&", True), ("+", 5000), ("?:", 1)])
def test_long_flat_chains_work(op, expected):
    text = f" {op} ".join(["a"] * 5000)
    assert evaluate(parse(text), ClassAd({"a": 1})) == expected
    assert unparse(parse(text)) == text
    assert references(parse(text)) == {"a"}


@pytest.mark.parametrize(
    "ad",
    [
        chain("strcat(@, @)", "ab"),
        chain("@ + @", {"expr": "time()"}, 60),
        chain("@", 1, 5000),
        chain("evalInEachContext((@), {[], []})", 1, 40),
        chain('replaceAll("a", @, "aaaaaaaaaaaaaaaa")', "a", 30),
        ClassAd({"a0": {"expr": "eval(text)"}, "text": "eval(text)"}),
        ClassAd({"a0": {"expr": 'regexp("^(a|aa)+$", text)'}, "text": "a" * 200 + "b"}),
        ClassAd({"a0": {"expr": 'regexp("((a{999}){999}){999}", "a")'}}),
    ],
    ids=["doubling", "fan-out", "deep", "lists", "replace", "eval", "backtracking", "repeats"],
)
def test_runaway_evaluations_end_in_error(ad):
    started = time.process_time()
    assert ad.evaluate("a0") is ERROR
    assert next_change(parse("a0"), ad, 1000) in (None, 1010)
    assert time.process_time() - started < 5


def test_huge_powers_and_widths_are_cheap():
    assert evaluate(parse("pow(9.0, 9223372036854775807)")) == float("inf")
    assert evaluate(parse('formatTime(0, "%999999999Y")')) == ""
