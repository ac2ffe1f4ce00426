"""When an expression's value next changes because time passes."""

from jobyard.classad.ad import ClassAd
from jobyard.classad.evaluation import Evaluation
from jobyard.classad.evaluator import run
from jobyard.classad.limits import LimitExceededError
from jobyard.classad.nodes import Expr
from jobyard.classad.trends import Forecast

POLL_SECONDS = 10
"""How late next_change can be for an expression whose changes cannot be predicted."""

_MAX_ROUNDS = 40


def next_change(expr: Expr, my: ClassAd | None, now: float, target: ClassAd | None = None) -> float | None:
    """The earliest time after `now` at which the value may differ with the ads unchanged; None if never.

    It is exact for comparisons that are monotone in time, and otherwise at most POLL_SECONDS late.
    """
    evaluation = Evaluation(now)
    scope = evaluation.match(my, target)
    moment = int(now)
    try:
        initial = repr(run(expr, scope))  # as text, because 1, 1.0 and true differ and NaN is itself
        if not evaluation.varying_reads:
            return None
        # One clause can change while the whole does not, so go on to the first change that shows.
        for _ in range(_MAX_ROUNDS):
            forecast = Forecast(moment, POLL_SECONDS)
            candidate = forecast.steady_until(expr, scope)
            if candidate is None:
                return None
            evaluation.now = moment = candidate
            if forecast.guessed or repr(run(expr, scope)) != initial:
                break
    except (LimitExceededError, RecursionError):
        if not evaluation.varying_reads:
            return None
        return float(max(moment, int(now) + POLL_SECONDS))
    return float(moment)
