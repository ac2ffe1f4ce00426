"""Ads, and evaluation against them."""

from jobyard.classad.attributes import Attributes
from jobyard.classad.evaluation import Evaluation
from jobyard.classad.evaluator import own_attribute, run
from jobyard.classad.limits import LimitExceededError
from jobyard.classad.nodes import Expr
from jobyard.classad.values import ERROR, Value


class ClassAd(Attributes):
    """A lazy, case-insensitive view over dicts in JSON form. Earlier layers win: job, then cluster."""

    __slots__ = ()

    def evaluate(self, name: str, target: "ClassAd | None" = None, now: float | None = None) -> Value:
        """The value of one of this ad's own attributes: UNDEFINED when it has none of that name."""
        try:
            return own_attribute(Evaluation(now).match(self, target), name)
        except (LimitExceededError, RecursionError):
            return ERROR

    def __repr__(self) -> str:
        return f"ClassAd({', '.join(map(repr, self.layers))})"


def evaluate(
    expr: Expr, my: ClassAd | None = None, target: ClassAd | None = None, now: float | None = None
) -> Value:
    """The expression's value, or ERROR beyond a limit. `now` fixes time() and CurrentTime."""
    try:
        return run(expr, Evaluation(now).match(my, target))
    except (LimitExceededError, RecursionError):  # the latter when the caller's own stack is deep
        return ERROR
