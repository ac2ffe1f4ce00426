"""next_change against evaluating at every second."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobyard.classad import POLL_SECONDS, ClassAd, evaluate, next_change, parse

NOW = 1_700_000_000
WINDOW = 120
JOB = ClassAd({"JobStatus": 2, "Start": NOW - 20, "Age": {"expr": "CurrentTime - Start"}, "Cpu": 30.0})


@pytest.mark.parametrize(
    ("text", "delay"),
    [
        ("time() - Start > 60 * 60", 3581),
        ("(CurrentTime - Start) / 3600 >= 2", 7180),
        ("JobStatus == 2 && Age > 100", 81),
        ("JobStatus == 1 && Age > 100", None),
        ("Age > 100 && JobStatus == 1", None),
        ("Age > 10", None),
        ("ifThenElse(JobStatus == 2, Age, 0) == 500", 480),
        ("Cpu / Age < 0.01", 2981),
        ("Age + 1000 < 2 * Age", 981),
        ("time() > time() - 5", None),
        ("time() % 86400 < 60", 86400 - NOW % 86400),
        ("time() - Missing > 5", None),
        ("random(100) == 0", POLL_SECONDS),
        ('eval("time()") > 5', POLL_SECONDS),
    ],
)
def test_known_answers(text, delay):
    assert next_change(parse(text), JOB, NOW + 0.5) == (delay and NOW + delay)


def test_the_target_is_followed():
    assert next_change(parse("TARGET.Age > 30"), ClassAd(), NOW, JOB) == NOW + 11


def joined(template, *parts):
    return st.builds(template.format, *parts)


def one_of(text):
    return st.sampled_from(text.split())


CONSTANTS = st.integers(-30, 130).map(str) | one_of("0 2.5 -0.5 Cpu Missing")
COMPARE = one_of("< <= > >= == != =?= =!=")
MONOTONE = st.recursive(
    one_of("Age MY.Age (time()-Start) (Start+60-time())"),
    lambda inner: (
        joined("({} {} {})", inner, one_of("+ - * /"), CONSTANTS)
        | joined("({} {} {})", CONSTANTS, one_of("+ - *"), inner)
        | joined("{}({})", one_of("- int real floor ceiling round"), inner)
    ),
    max_leaves=3,
)
CONDITIONS = st.recursive(
    joined("({} {} {})", MONOTONE, COMPARE, CONSTANTS) | one_of("true false Missing"),
    lambda inner: (
        joined("({} {} {})", inner, one_of("&& || ?:"), inner)
        | joined("(!{})", inner)
        | joined("({} ? {} : {})", inner, inner, inner)
        | joined("ifThenElse({}, {}, {})", inner, inner, inner)
    ),
    max_leaves=5,
)
ANYTHING = st.recursive(
    MONOTONE | CONSTANTS | CONDITIONS,
    lambda inner: (
        joined("({} {} {})", inner, COMPARE | one_of("+ - * / % & << && || ?:"), inner)
        | joined("({} ? {} : {})", inner, inner, inner)
        | joined("{}({})", one_of("! ~ + string bool isError interval"), inner)
        | joined("max({{{}, {}}})", inner, inner)
    ),
    max_leaves=5,
)


def first_change(expr):
    def value(moment):
        result = evaluate(expr, JOB, now=moment)
        return repr(result + 0.0 if isinstance(result, float) else result)  # -0.0 is no change from 0.0

    initial = value(NOW)
    return next((moment for moment in range(NOW + 1, NOW + WINDOW) if value(moment) != initial), None)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(CONDITIONS)
def test_monotone_conditions_are_exact(text):
    predicted = next_change(parse(text), JOB, NOW)
    assert first_change(parse(text)) == (predicted if predicted and predicted < NOW + WINDOW else None)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(ANYTHING)
def test_nothing_is_later_than_one_poll(text):
    predicted, actual = next_change(parse(text), JOB, NOW), first_change(parse(text))
    assert predicted is None or predicted > NOW
    if actual is not None:
        assert predicted is not None
        assert predicted <= actual + POLL_SECONDS
