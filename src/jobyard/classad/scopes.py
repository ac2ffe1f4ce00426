"""Finds the ad that gives a name its meaning."""

from typing import Any

from jobyard.classad.attributes import ABSENT
from jobyard.classad.limits import CHARACTERS_PER_STEP
from jobyard.classad.values import AdValue

SCOPE_NAMES = frozenset({"my", "self", "target", "other", "parent", "root", "toplevel"})
_TARGET_NAMES = ("target", "other")
_BUILT_IN_NAMES = (SCOPE_NAMES - set(_TARGET_NAMES)) | {"currenttime"}
_CURRENT_TIME = {"expr": "time()"}


def resolve(scope: AdValue, name: str, *, bare: bool) -> tuple[AdValue, Any]:
    """The ad that holds `name`, and what it holds: a stored value, an AdValue, or ABSENT.

    The search goes outwards through enclosing ads. Only a bare name in a top-level ad goes on to its match.
    """
    stored = scope.attributes.stored(name)
    if stored is not ABSENT:
        return scope, stored
    lowered = name.lower()
    if lowered in _BUILT_IN_NAMES:
        return scope, _built_in(scope, lowered)
    owner = scope
    while owner.parent is not None:
        owner = owner.parent
        scope.evaluation.spend(1 + len(name) // CHARACTERS_PER_STEP)
        stored = owner.attributes.stored(name)
        if stored is not ABSENT:
            return owner, stored
    if lowered in _TARGET_NAMES:
        return owner, owner.other or ABSENT
    if bare and scope.other is not None:
        return scope.other, scope.other.attributes.stored(name)
    return scope, ABSENT


def _built_in(scope: AdValue, name: str) -> Any:
    if name == "currenttime":
        return _CURRENT_TIME
    if name == "parent":
        return scope.parent or ABSENT
    return scope if name in ("my", "self") else outermost(scope)


def outermost(scope: AdValue) -> AdValue:
    while scope.parent is not None:
        scope = scope.parent
    return scope
