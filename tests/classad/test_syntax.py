"""Parsing, printing and the JSON form."""

import json

import pytest
from classad.generator import MY, TARGET, expressions
from hypothesis import given
from hypothesis import strategies as st

from jobyard.classad import (
    Attribute,
    Binary,
    ClassAdSyntaxError,
    Literal,
    describe,
    evaluate,
    from_json,
    parse,
    parse_ad,
    to_json,
    unparse,
)
from jobyard.errors import InputError


@pytest.mark.parametrize(
    ("text", "offset", "advice"),
    [
        ('Owner = "a"', 6, "`==`"),
        ("Owner == \u201ca\u201d", 9, "plain double quote"),
        ("RequestMemory > 2G", 17, "2048"),
        ('Owner == "a', 9, 'end it with "'),
        ("a and b", 2, "`&&`"),
        ("not a", 0, "`!`"),
        ("a <> b", 2, "`!=`"),
        ("(1 + 2", 6, "add `)`"),
        ("", 0, "write one"),
        ("$(x) > 1", 0, "submit files"),
    ],
)
def test_errors_give_position_and_next_step(text, offset, advice):
    with pytest.raises(ClassAdSyntaxError) as caught:
        parse(text)
    assert caught.value.offset == offset
    assert f"{caught.value.cause} at column {offset + 1}" in str(caught.value)
    assert advice in str(caught.value)


@pytest.mark.parametrize(
    "text",
    ["ExitCode =?= 0", "MAX({ 1024,(Size + 1) * 1.25 }) * 1024", '"é\\n\\\\"', "a.'b c'", "1 .a", "100.0"],
)
def test_old_spelling(text):
    assert unparse(parse(text), old=True) == text


def test_built_trees_get_the_parentheses_they_need():
    total = Binary("+", Attribute("a"), Literal(1))
    assert unparse(Binary("*", total, total)) == "(a + 1) * (a + 1)"


def test_old_spelling_and_json_keep_the_meaning():
    ads = parse_ad(MY), parse_ad(TARGET)
    for text in expressions(4, 2000):
        try:
            expr = parse(text)
        except ClassAdSyntaxError:
            continue
        expected = json.dumps(describe(evaluate(expr, *ads)))
        assert json.dumps(describe(evaluate(parse(unparse(expr, old=True)), *ads))) == expected, text
        assert json.dumps(describe(evaluate(from_json(to_json(expr)), *ads))) == expected, text


STRINGS = st.binary().map(lambda data: data.replace(b"\0", b"\\").decode("utf-8", "surrogateescape"))
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | STRINGS
SCALARS |= st.floats(allow_nan=False, allow_infinity=False)
DATA = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(STRINGS, inner, max_size=1))


@given(DATA)
def test_data_survives_printing(value):
    assert repr(to_json(parse(unparse(from_json(value), old=True)))) == repr(value)


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("- 3", -3),
        ("undefined", None),
        ("error", {"expr": "error"}),
        ("1e999", {"expr": 'real("INF")'}),
        ("{1, [a = true]}", [1, {"a": True}]),
        ("a is 1", {"expr": "a =?= 1"}),
        ('[expr = "a"]', {"expr": '[ expr = "a" ]'}),
    ],
)
def test_json_form(text, form):
    assert to_json(parse(text)) == form


@pytest.mark.parametrize(
    "value",
    [2**63, {"expr": 1}, {"expr": "1 +"}, b"a", "a\0", "\ud800", {1: 2}, json.loads("[" * 200 + "]" * 200)],
)
def test_invalid_json_forms_are_refused(value):
    with pytest.raises(InputError):
        from_json(value)


@pytest.mark.parametrize(
    "text", ["[a = 1; b = a + 1]", "# note\na = 1\r\n\nb = a + 1\n", '{"a": 1, "b": {"expr": "a + 1"}}']
)
def test_ads_in_each_notation(text):
    assert parse_ad(text).evaluate("B") == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [("a = 1\nb = 1 +", "line 2, column 8"), ("a", "Name = value"), ("{", "JSON"), ("[a = 1].a", "follows")],
)
def test_bad_ads_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_ad(text)
