"""Recognises the slips that people and their editors make, so that a message can name the real cause."""

import re

from jobyard.submit.commands import COMMANDS, suggest_command
from jobyard.submit.messages import MistakeError, closest, shown

_STRINGS = re.compile(r'"[^"]*+"')
_COMMENT = re.compile(r"\s#")
# A lone U+2019 is left out: in the middle of a word it is an apostrophe.
_CURLY_QUOTES = re.compile("[\u201c\u201d\u201e\u2018\u00ab]")
_DASHED_OPTION = re.compile(r"(?<![^\s\"])[\u2013\u2014\u2212]\w")


def find_slip(text: str) -> tuple[str, str] | None:
    """A cause and its remedy. Each cause reads on from the name of what holds the text."""
    if text.isascii() and "#" not in text:
        return None
    outside_strings = _STRINGS.sub('""', text)
    if _COMMENT.search(outside_strings) or text.startswith("# "):
        return "has a comment after its value, and # starts a comment only at the start of a line", (
            "move the comment to a line of its own"
        )
    if _CURLY_QUOTES.search(outside_strings):
        return "has typographic quotes, which do not quote", "retype them as straight quotes, \" or '"
    if _DASHED_OPTION.search(text):
        return "has a typographic dash before a word", "retype it as - or --"
    if "\xa0" in outside_strings:
        return "has a no-break space, which does not part words", "retype it as a plain space"
    return None


def explain(mistake: MistakeError, text: str, subject: str = "this line") -> tuple[str, str]:
    """The mistake's cause and advice, with the slip in `text` that probably led to it."""
    if slip := find_slip(text):
        return f"{mistake.cause}; {subject} {slip[0]}", slip[1]
    return mistake.cause, mistake.advice


def not_a_statement(line: str, cut_by_comment: int | None) -> MistakeError:
    cause = f"{shown(line)} is neither `name = value` nor a queue statement"
    if cut_by_comment:
        cause += f", and the comment on line {cut_by_comment} ends the continuation before it"
        return MistakeError(cause, "move the comment, or end it with a backslash too")
    if line.startswith("{\\rtf"):
        return MistakeError("this file is rich text", "save it as plain text")
    if line.startswith(("//", ";", "%", "/*")):
        return MistakeError(cause, "start a comment with #")
    name, equals, value = (part.strip() for part in line.partition("="))
    if equals and (command := suggest_command(name)):
        return MistakeError(cause, f"did you mean {shown(f'{command} = {value}')}?")
    word, *rest = re.split(r"[\s:]+", line, maxsplit=1)
    if word.lower() in COMMANDS and rest:
        return MistakeError(cause, f"did you mean {shown(f'{word} = {rest[0]}')}?")
    if word.lower() in ("que", "q") or closest(word.rstrip("0123456789"), ["queue"]):
        return MistakeError(cause, "did you mean queue?")
    if equals:
        return MistakeError(cause, "use only letters, digits, _ and . in the name before the =")
    return MistakeError(cause, "add the missing =, or end the line before with \\ to continue it")
