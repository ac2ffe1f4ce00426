"""Argument lists and environments."""

import re
from collections.abc import Iterable

from jobyard.classad.evaluator import list_of, members
from jobyard.classad.functions.conversions import checked_length
from jobyard.classad.functions.registry import builtin
from jobyard.classad.operators import unusable
from jobyard.classad.text import to_bytes
from jobyard.classad.values import ERROR, UNDEFINED, AdValue, ListValue, Value
from jobyard.words import BLANKS, join_words, split_plain, split_words


def _split_words(scope: AdValue, text: str) -> list[str] | None:
    try:
        words = split_words(text)
    except ValueError:
        return None
    scope.evaluation.spend(len(words))
    return words


def _join_words(words: Iterable[str]) -> str:
    checked_length(len(text := join_words(words)))
    return text


@builtin("argsToList")
def _args_to_list(scope: AdValue, text: Value, syntax: Value = 2) -> Value:
    if not isinstance(text, str) or type(syntax) is not int or syntax not in (1, 2):
        return ERROR
    words = _split_words(scope, text) if syntax == 2 else split_plain(text)
    return ERROR if words is None else list_of(words, scope)


@builtin("listToArgs")
def _list_to_args(scope: AdValue, values: Value, syntax: Value = 2) -> Value:
    if not isinstance(values, ListValue) or type(syntax) is not int or syntax not in (1, 2):
        return ERROR
    words = [member for member in members(values, scope) if isinstance(member, str)]
    if len(words) < len(values.items):
        return ERROR
    if syntax == 2:
        return _join_words(words)
    return ERROR if any(blank in word for word in words for blank in BLANKS) else " ".join(words).lstrip()


def _environment(settings: Iterable[str]) -> Value:
    variables = {}
    for setting in settings:
        name, equals, _ = setting.partition("=")
        if not (name and equals):
            return ERROR
        variables[to_bytes(name)] = setting
    return _join_words(variables[name] for name in sorted(variables))


@builtin("envV1ToV2")
def _convert_environment(scope: AdValue, text: Value) -> Value:
    if not isinstance(text, str):
        return unusable(text)
    settings = re.split("[;\n]", text)
    scope.evaluation.spend(len(settings))
    return _environment(filter(None, (setting.lstrip(BLANKS) for setting in settings)))


@builtin("mergeEnvironment")
def _merge_environments(scope: AdValue, *texts: Value) -> Value:
    settings = []
    for text in texts:
        if text is not UNDEFINED:
            words = _split_words(scope, text) if isinstance(text, str) else None
            if words is None:
                return ERROR
            settings += words
    return _environment(settings)
