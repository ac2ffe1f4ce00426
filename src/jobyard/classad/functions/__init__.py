"""The built-in functions. Importing a module registers those it defines."""

from jobyard.classad.functions import (  # noqa: F401
    accounts,
    arguments,
    conversions,
    lists,
    numbers,
    patterns,
    reflection,
    stringlists,
    strings,
    times,
    versions,
)
from jobyard.classad.functions.registry import FUNCTIONS, find

__all__ = ["FUNCTIONS", "find"]
