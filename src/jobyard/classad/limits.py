"""Bounds that keep one expression from stalling or crashing the process that evaluates it."""

MAX_TEXT = 1 << 20
"""Characters in an expression's text, and in a string that a function builds."""

MAX_DEPTH = 128
"""Levels in a syntax tree. Low enough that any recursive walk fits Python's default stack."""

MAX_EVALUATION_DEPTH = 320
"""Levels of all the trees that are being evaluated at once, through attribute references and eval()."""

MAX_WORK = 500_000
"""Steps in one evaluation. A step is a node, a list member or CHARACTERS_PER_STEP of a string."""

CHARACTERS_PER_STEP = 32

MAX_PATTERN = 1 << 15
"""Size of a regular expression, with its counted repeats written out."""

PATTERN_SECONDS = 0.25
"""Time that one evaluation may spend on regular expressions."""


class LimitExceededError(Exception):
    """Abandons an evaluation, whose result is then ERROR."""
