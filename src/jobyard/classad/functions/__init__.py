"""The built-in functions. Importing a module registers those it defines."""

from jobyard.classad.functions.registry import FUNCTIONS, find

__all__ = ["FUNCTIONS", "find"]
