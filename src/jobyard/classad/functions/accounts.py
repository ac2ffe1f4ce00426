"""What is known of a user."""

import pwd

from jobyard.classad.functions.registry import builtin
from jobyard.classad.operators import unusable
from jobyard.classad.values import ERROR, UNDEFINED, AdValue, Value


@builtin("userHome")
def _user_home(scope: AdValue, user: Value, default: Value = UNDEFINED) -> Value:
    fallback = default if isinstance(default, str) and default else UNDEFINED
    if not isinstance(user, str):
        return fallback or unusable(user)
    scope.evaluation.spend(1000)  # the account database may be across a network
    try:
        return pwd.getpwnam(user).pw_dir
    except (KeyError, ValueError):
        return fallback


@builtin("userMap")
def _user_map(
    scope: AdValue, map_name: Value, user: Value, preferred: Value = UNDEFINED, default: Value = UNDEFINED
) -> Value:
    """A yard has no map files, so no user is ever found."""
    return ERROR if ERROR in (map_name, user) else default
