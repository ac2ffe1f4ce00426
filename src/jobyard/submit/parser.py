"""Reads a submit file's statements in order, and notes what is in force at each `queue`."""

import os
import re

from jobyard.host import as_native
from jobyard.submit import limits, slips
from jobyard.submit.conditions import Conditionals, condition_holds
from jobyard.submit.definitions import Context, Definition, key_of
from jobyard.submit.lines import Lines
from jobyard.submit.macros import expand_now
from jobyard.submit.messages import COMMAND_LINE, MistakeError, Place, shown
from jobyard.submit.queue import Queue, check_job_count, parse_queue, take_inline_items
from jobyard.submit.sources import real_path
from jobyard.submit.templates import refers_to, replace_references

_ASSIGNMENT = re.compile(r"(\+?[A-Za-z0-9_.]++)\s*+(@?=)(.*)", re.DOTALL)
_KEYWORD = re.compile(r"(?ai:(else\s+if|if|elif|else|endif|queue))(?![\w.])(.*)")
_DIRECTIVE = re.compile(r"(?ai:(include|error|warning|use))\b([^:=]*):(.*)")


class Parser:
    def __init__(self, context: Context) -> None:
        self.queues: list[Queue] = []
        self.definitions: dict[str, Definition] = {}
        self._context = context
        self._including: list[str] = []
        self._includes = 0
        self._lines = 0
        self._jobs = 0
        self._settings = 0
        self._new_lengths: dict[str, int] = {}
        """Of the definitions since the last queue statement, which the next one keeps in memory."""

    def assign_from_command_line(self, word: str) -> None:
        found = _ASSIGNMENT.fullmatch(word.strip())
        if not found or found[2] != "=" or "\0" in word:
            raise COMMAND_LINE.error(f"{shown(word)} is not NAME=VALUE", "write one like request_memory=2GB")
        try:
            self._define(found[1], found[3].strip(), COMMAND_LINE)
        except MistakeError as mistake:
            raise COMMAND_LINE.error(mistake.cause, mistake.advice) from None

    def read(self, name: str, text: list[str]) -> Place:
        """Returns the place of the last line."""
        lines, conditionals = Lines(name, text), Conditionals()
        self._context.clock.allow(lines=len(text))
        for place, line in lines.statements():
            try:
                self._context.clock.check()
                self._statement(line, place, lines, conditionals)
            except MistakeError as mistake:
                cause, advice = slips.explain(mistake, line)
                if text[0].startswith("#!") and "condor_submit" not in text[0]:
                    advice = "this is a script, not a submit file; queue it with `jobyard run -- ./SCRIPT`"
                raise place.error(cause, advice) from None
        conditionals.check_closed()
        return lines.end

    def queue(self, statement: str, inline: list[str] | None, place: Place) -> None:
        self._settings += len(self.definitions)
        if self._settings > limits.MAX_SETTINGS:
            raise MistakeError("there are too many queue statements", "list the jobs in one `queue ... from`")
        expanded = self._expand(statement, place)
        queue = parse_queue(expanded, inline, place, dict(self.definitions), self._context)
        self._jobs += queue.jobs
        check_job_count(self._jobs)
        self._context.clock.allow(jobs=queue.jobs)
        self._context.budget.spend(0, sum(self._new_lengths.values()))
        self._new_lengths.clear()
        if queue.repeats == 0:
            self._context.warnings.add(place, "`queue 0` queues nothing", "raise the count to queue jobs")
        self.queues.append(queue)

    def _statement(self, line: str, place: Place, lines: Lines, conditionals: Conditionals) -> None:
        # Blocks are taken even in a branch that is skipped, or their lines would be read as statements.
        if (assignment := _ASSIGNMENT.fullmatch(line)) and assignment[1].lower() != "queue":
            name, sign, value = assignment.groups()
            text = value.strip() if sign == "=" else _multi_line_value(value.strip(), lines)
            if conditionals.active:
                self._define(name, text, place)
        elif keyword := _KEYWORD.fullmatch(line):
            word, rest = keyword[1].lower(), keyword[2].strip()
            if word == "queue":
                inline = take_inline_items(rest, lines)
                if conditionals.active:
                    self.queue(rest, inline, place)
            else:
                word = "elif" if word.startswith("else") and word != "else" else word
                conditionals.follow(word, rest, place, lambda condition: self._holds(condition, place))
        elif not conditionals.active:
            return
        elif directive := _DIRECTIVE.fullmatch(line):
            argument = self._expand(directive[3].strip(), place)
            self._directive(directive[1].lower(), directive[2].lower().split(), argument, place)
        else:
            raise slips.not_a_statement(line, lines.cut_by_comment)

    def _define(self, name: str, text: str, place: Place) -> None:
        limits.check_length(len(text))
        key = key_of(name)
        earlier = self.definitions.get(key)
        pinned = place == COMMAND_LINE or bool(earlier and earlier.pinned)
        if pinned and place != COMMAND_LINE and not refers_to(text, key):
            return
        text = replace_references(text, key, earlier.text if earlier else None)
        self.definitions[key] = Definition(earlier.name if earlier else name, text, place, pinned)
        self._new_lengths[key] = len(text)

    def _expand(self, text: str, place: Place) -> str:
        return expand_now(text, place, self._context, self.definitions)

    def _holds(self, condition: str, place: Place) -> bool:
        return condition_holds(self._expand(condition, place), self._is_defined)

    def _is_defined(self, name: str) -> bool:
        if definition := self.definitions.get(key_of(name)):
            definition.used = True
            return bool(definition.text)
        return name in self._context.constants

    def _directive(self, word: str, options: list[str], argument: str, place: Place) -> None:
        if word == "error":
            raise place.error(f"the file stops here: {argument}", "see the conditions around this line")
        if word == "warning":
            self._context.warnings.add(place, argument, "this warning is the file's own")
        elif word == "use":
            raise MistakeError(
                "`use` names a template in an HTCondor pool's configuration, and there is none here",
                "copy the template's lines into a file, and write `include : FILE`",
            )
        else:
            self._include(options, argument)

    def _include(self, options: list[str], source: str) -> None:
        if not source or not set(options) <= {"ifexist", "ifexists", "command"}:
            advice = "write `include : FILE`, `include ifexist : FILE` or `include command : PROGRAM`"
            raise MistakeError("this is not a form of include", advice)
        site = self._context.site
        is_command = "command" in options or source.endswith("|")
        source = source.removesuffix("|").strip() if is_command else site.map_location(source)
        identity = source if is_command else real_path(site.cwd, source)
        if options and not is_command and not os.path.exists(as_native(identity)):
            return
        if identity in self._including:
            raise MistakeError(f"{shown(source)} includes itself, in a loop", "remove one of the includes")
        self._includes += 1
        if len(self._including) >= limits.MAX_INCLUDE_DEPTH or self._includes > limits.MAX_INCLUDES:
            cause = f"includes go over {limits.MAX_INCLUDE_DEPTH} deep or {limits.MAX_INCLUDES:,} in all"
            raise MistakeError(cause, "join the files")
        text = site.run(source) if is_command else site.read(source)
        self._lines += len(text)
        if self._lines > limits.MAX_LINES:
            raise MistakeError(f"includes bring in over {limits.MAX_LINES:,} lines", "include less")
        self._including.append(identity)
        self.read(source, text)
        self._including.pop()


def _multi_line_value(tag: str, lines: Lines) -> str:
    block = lines.block(lambda line: line == f"@{tag}")
    if block is None:
        raise MistakeError(
            "this value of several lines is never closed", f"end it with a line {shown('@' + tag)}"
        )
    return "\n".join(line for line in map(str.strip, block[:-1]) if not line.startswith("#"))
