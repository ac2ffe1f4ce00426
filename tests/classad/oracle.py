"""A program: evaluates expressions with HTCondor's library, which can crash, away from the tests.

Reads {"my", "target", "expressions"} as JSON and prints one result a line.
"""

import datetime
import json
import math
import os
import signal
import sys

import classad2
import htcondor2  # noqa: F401  Loading it adds HTCondor's own functions and scoping rules to classad2.

TYPE_NAMES = {bool: "boolean", int: "integer", float: "real", str: "string"}


def describe(value):
    if isinstance(value, classad2.Value):
        return {"type": value.name.lower()}
    if isinstance(value, classad2.ExprTree):
        return {"type": "expression", "value": repr(value)}
    if isinstance(value, classad2.ClassAd):
        return {"type": "classad", "value": {name: describe(value[name]) for name in sorted(value)}}
    if isinstance(value, list):
        return {"type": "list", "value": [describe(item) for item in value]}
    if isinstance(value, datetime.datetime):
        return {"type": "abstime"}
    special = isinstance(value, float) and not math.isfinite(value)
    return {"type": TYPE_NAMES[type(value)], "value": str(value) if special else value}


def answer(text, my, target):
    try:
        tree = classad2.ExprTree(text)
    except classad2.ClassAdException:
        return {"type": "syntax-error"}
    value = tree.eval(classad2.ClassAd(my), target and classad2.ClassAd(target))
    return {"unparsed": repr(tree), **describe(value)}


def answer_in_child(texts, my, target):
    """The lines that a child process printed before it finished or failed."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            for text in texts:
                signal.alarm(2)
                os.write(writer, json.dumps(answer(text, my, target)).encode() + b"\n")
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as output:
        lines = output.read().splitlines()
    os.wait()
    return lines


def main():
    request = json.load(sys.stdin)
    texts = request["expressions"]
    lines = []
    while len(lines) < len(texts):
        lines += answer_in_child(texts[len(lines) :], request["my"], request["target"])
        if len(lines) < len(texts):
            lines.append("null")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
