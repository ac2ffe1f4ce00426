"""The functions that use regular expressions."""

import re

from jobyard.classad.evaluator import members
from jobyard.classad.functions.conversions import checked_length
from jobyard.classad.functions.registry import builtin
from jobyard.classad.text import from_bytes, to_bytes
from jobyard.classad.values import ERROR, UNDEFINED, AdValue, ListValue, Special, Value

_GROUP_REFERENCE = re.compile(rb"\\(\d)")


def _unusable(*args: Value) -> Special:
    return UNDEFINED if UNDEFINED in args and ERROR not in args else ERROR


@builtin("regexp")
def matches(scope: AdValue, pattern: Value, text: Value, options: Value = "") -> Value:
    from jobyard.classad import pcre  # importing `regex` takes longer than most commands do

    if not (isinstance(pattern, str) and isinstance(text, str) and isinstance(options, str)):
        return _unusable(pattern, text, options)
    compiled = pcre.compile_pattern(scope.evaluation, pattern, options)
    return ERROR if compiled is None else pcre.search(scope.evaluation, compiled, to_bytes(text)) is not None


@builtin("regexpMember")
def _any_matches(scope: AdValue, pattern: Value, values: Value, options: Value = "") -> Value:
    if not (isinstance(pattern, str) and isinstance(values, ListValue) and isinstance(options, str)):
        return _unusable(pattern, values, options)
    result: Value = False
    for member in members(values, scope):
        outcome = matches(scope, pattern, member, options)
        if outcome is UNDEFINED:
            result = UNDEFINED
        elif outcome is True or not isinstance(member, str):  # a bad pattern just fails to match
            return outcome
    return result


def _define_substitution(name: str, implied_options: str) -> None:
    @builtin(name)
    def substitute(
        scope: AdValue, pattern: Value, text: Value, template: Value, options: Value = ""
    ) -> Value:
        if (
            isinstance(pattern, str)
            and isinstance(text, str)
            and isinstance(template, str)
            and isinstance(options, str)
        ):
            return _substitute(scope, pattern, to_bytes(text), to_bytes(template), options + implied_options)
        return _unusable(pattern, text, template, options)


_define_substitution("regexps", "")
_define_substitution("replace", "f")
_define_substitution("replaceAll", "fg")


def _substitute(scope: AdValue, pattern: str, text: bytes, template: bytes, options: str) -> Value:
    """Option f keeps the text around the matches, and g goes on after the first."""
    from jobyard.classad import pcre

    compiled = pcre.compile_pattern(scope.evaluation, pattern, options)
    if compiled is None:
        return ERROR
    keep_rest, repeat = "f" in options, "g" in options
    pieces = _GROUP_REFERENCE.split(template)
    output = bytearray()
    position = 0
    while match := pcre.search(scope.evaluation, compiled, text, position):
        if repeat and match.end() == match.start():
            return ERROR
        scope.evaluation.spend(len(pieces))
        if keep_rest:
            output += text[position : match.start()]
        for index, piece in enumerate(pieces):
            if index % 2 and all(start < 0 for start, _ in match.regs[int(piece) :]):
                return ERROR  # a group beyond the last that matched
            output += match[int(piece)] or b"" if index % 2 else piece
            checked_length(len(output))
        position = match.end()
        if not repeat:
            break
    return from_bytes(bytes(output) + text[position:] * keep_rest)
