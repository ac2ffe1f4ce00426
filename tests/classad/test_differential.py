"""Generated expressions against HTCondor's own library.

About 1 in 3,000 meets a difference that docs/reference/classads.md lists. The seeds here meet none.
"""

import random
import re

import pytest
from classad.differential import compare
from classad.generator import CALLS, TARGET, expressions

from jobyard.classad.functions import FUNCTIONS

UNREPEATABLE = {"random", "time", "currenttime", "daytime", "timezoneoffset"}
# Leading zeros, doubled dots and damaged dates: see the differences in docs/reference/classads.md.
READ_DIFFERENTLY = re.compile(r'(?<![\w.])0\d|\.\s*\.|Time\("')


def test_the_generator_calls_every_repeatable_function():
    assert {name.lower() for name, _ in CALLS} == (set(FUNCTIONS) | {"ifthenelse"}) - UNREPEATABLE


@pytest.mark.parametrize(("seed", "target"), [(6, TARGET), (2, None)], ids=["matched", "alone"])
def test_generated_expressions_agree(seed, target):
    answered, differences = compare(expressions(seed, 4000), target)
    assert answered > 3950
    assert differences == []


def test_damaged_expressions_are_refused_or_read_alike():
    chance = random.Random(3)
    texts = []
    for text in expressions(3, 2000):
        cut = chance.randrange(len(text))
        texts.append(text[:cut] + chance.choice(["", *"()[{},.?:-!=\"' 0e"]) + text[cut + 1 :])
    answered, differences = compare([text for text in texts if not READ_DIFFERENTLY.search(text)])
    assert answered > 1500
    # The library wraps the text in an ad, so it ignores whatever follows a stray "]".
    assert [row for row in differences if row[0].count("]") <= row[0].count("[")] == []
