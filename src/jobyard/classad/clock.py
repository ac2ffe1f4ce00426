"""When an expression's value next changes because time passes."""

from jobyard.classad.ad import ClassAd
from jobyard.classad.analysis import references
from jobyard.classad.nodes import Expr

POLL_SECONDS = 10


def next_change(expr: Expr, my: ClassAd | None, now: float, target: ClassAd | None = None) -> float | None:
    names = references(expr, my) | references(expr, target)
    return now + POLL_SECONDS if names & {"time()", "random()", "*"} else None
