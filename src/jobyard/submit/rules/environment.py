"""`environment` in its two syntaxes, and `getenv`."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache, partial

from jobyard.submit.batch import Batch
from jobyard.submit.columns import each, listed, sample
from jobyard.submit.limits import check_pattern
from jobyard.submit.messages import MistakeError, shown
from jobyard.submit.rules.arguments import inside_quotes, words_of
from jobyard.submit.values import unquoted
from jobyard.words import join_words

Words = tuple[tuple[str, str], ...]
"""Each variable's name, with its quoted NAME=VALUE."""

# After a comma only capitals count, since a value such as `a,size=2` is common.
_SWALLOWED = re.compile(r"[^;\s][ \t]+([A-Za-z_]\w*)=|,([A-Z_][A-Z0-9_]*)=")


def set_environment(batch: Batch) -> None:
    environ = tuple(batch.context.site.environ.items()) if batch.has("getenv") else ()
    inherited = batch.value("getenv", partial(_inherited, environ))
    given = batch.value("environment", _given)
    if isinstance(given, list):
        longest = max(sum(len(word) for _, word in words or ()) for words in set(listed(inherited)))
        batch.context.budget.spend(0, longest * len(set(given)))
    batch.attributes["Environment"] = each(_merged, inherited, given)
    _warn_of_swallowed(batch)


def _warn_of_swallowed(batch: Batch) -> None:
    for (text,) in sample(batch.text("environment")):
        if text and not text.startswith('"') and (found := _SWALLOWED.search(text)):
            name = found[1] or found[2]
            cause = (
                f"{batch.written('environment')}: {name} is not set, but becomes part of the value before it"
            )
            batch.warn("environment", cause, 'write "A=1 B=2" with the double quotes, or A=1;B=2')
            return


def _merged(inherited: Words | None, given: Words | None) -> str:
    words = dict((*(inherited or ()), *(given or ())))
    return " ".join([words[name] for name in sorted(words)])


def _given(text: str) -> Words:
    if text.startswith('"'):
        entries = words_of(inside_quotes(text))
    else:
        entries = [entry.lstrip() for entry in text.replace("\n", ";").split(";") if entry.strip()]
    words = []
    for entry in entries:
        name, equals, _ = entry.partition("=")
        if not name or not equals:
            raise MistakeError(f"{shown(entry)} is not NAME=VALUE", "write it like \"A=1 B='two words'\"")
        words.append((name, join_words([entry])))
    return tuple(words)


@lru_cache(maxsize=4)  # a file may have thousands of queue statements
def _inherited(environ: tuple[tuple[str, str], ...], text: str) -> Words:
    """`getenv` is true, false or a list of patterns, in which `*` is any text and `!` excludes."""
    patterns = unquoted(text).lower().replace(",", " ").replace(";", " ").split()
    if patterns in (["false"], ["no"], ["0"], []):
        return ()
    if patterns in (["true"], ["yes"], ["1"]):
        patterns = []
    check_pattern(max(patterns, key=len, default=""))
    wanted = ["*" if pattern == "true" else pattern for pattern in patterns if pattern[0] != "!"] or ["*"]
    unwanted = [pattern[1:] for pattern in patterns if pattern[0] == "!"]
    return tuple(
        (name, join_words([f"{name}={value}"]))
        for name, value in environ
        if name and "=" not in name and _matches(name, wanted) and not _matches(name, unwanted)
    )


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns)
