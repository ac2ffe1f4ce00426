"""Compares jobyard with HTCondor's library.

For a long run, in tests/: TZ=UTC python -m classad.differential SEED COUNT
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from classad.generator import MY, TARGET, expressions

from jobyard.classad import ClassAdSyntaxError, describe, evaluate, parse, parse_ad, unparse


def theirs(texts, target):
    """The library's results: None where it crashed, hung or raised."""
    finished = subprocess.run(
        [sys.executable, Path(__file__).with_name("oracle.py")],
        input=json.dumps({"my": MY, "target": target, "expressions": texts}),
        env=os.environ | {"CONDOR_CONFIG": os.devnull, "TZ": "UTC"},
        capture_output=True,
        text=True,
        check=True,
    )
    return [json.loads(line) for line in finished.stdout.splitlines()]


def ours(text, my, target):
    try:
        expr = parse(text)
    except ClassAdSyntaxError:
        return {"type": "syntax-error"}
    return {"unparsed": unparse(expr), **describe(evaluate(expr, my, target))}


def comparable(result):
    """Text, so that 0.0 and -0.0 differ. The library's Python binding drops a time's offset."""

    def without_time(fields):
        return {**fields, "value": None} if fields.get("type") == "abstime" else fields

    return json.dumps(json.loads(json.dumps(result), object_hook=without_time), sort_keys=True)


def compare(texts, target=TARGET):
    """How many expressions the library answered, and (text, its result, ours) where we differ."""
    ads = parse_ad(MY), target and parse_ad(target)
    results = [
        (text, result, ours(text, *ads)) for text, result in zip(texts, theirs(texts, target), strict=True)
    ]
    answered = [row for row in results if row[1] is not None]
    return len(answered), [row for row in answered if comparable(row[1]) != comparable(row[2])]


if __name__ == "__main__":
    total, differences = compare(expressions(int(sys.argv[1]), int(sys.argv[2])))
    for difference in sorted(differences, key=lambda row: len(row[0])):
        print(*difference, sep="\n    ")
    print(f"{len(differences)} of {total} differ")
