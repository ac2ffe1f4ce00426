"""Every result recorded from HTCondor 25.14.1."""

import json
from pathlib import Path

import pytest

from jobyard.classad import ClassAdSyntaxError, describe, evaluate, parse, parse_ad, unparse

DATA = Path(__file__).parent.parent / "data" / "classad"
CONTEXT = json.loads((DATA / "context.json").read_text())
ROWS = [json.loads(line) for line in (DATA / "expressions.jsonl").read_text("utf-8").splitlines()]


def outcome(text):
    try:
        expr = parse(text)
    except ClassAdSyntaxError:
        return {"type": "syntax-error"}
    value = evaluate(expr, parse_ad(CONTEXT["MY"]), parse_ad(CONTEXT["TARGET"]))
    return {"unparsed": unparse(expr), **describe(value)}


@pytest.mark.parametrize("group", sorted({row["group"] for row in ROWS}))
def test_results_match_the_recording(group):
    rows = [row for row in ROWS if row["group"] == group]
    assert [{"group": group, "expr": row["expr"], **outcome(row["expr"])} for row in rows] == rows
