"""The statements that refer to nodes. They are applied in order, once every node is declared."""

import os
from collections.abc import Callable

from jobyard.model.dag import FINAL, SUBDAG, DotFile, Node, StatusFile, Variable
from jobyard.submit.dag import variables
from jobyard.submit.dag.part import Part
from jobyard.submit.dag.reading import BYTES_PER_SETTING
from jobyard.submit.dag.scripts import read_script
from jobyard.submit.dag.words import (
    exactly,
    keyword_of,
    misfit,
    number,
    split_words,
    take_word,
    value_and_option,
)
from jobyard.submit.messages import MistakeError, Place

_PARENT = "PARENT NAME... CHILD NAME..."
_RETRY = "RETRY NODE COUNT [UNLESS-EXIT CODE]"
_ABORT = "ABORT-DAG-ON NODE CODE [RETURN CODE]"
_STATUS = "NODE_STATUS_FILE FILE [SECONDS] [ALWAYS-UPDATE]"
_DOT = "DOT FILE [UPDATE | DONT-UPDATE] [OVERWRITE | DONT-OVERWRITE] [INCLUDE FILE]"


def read_retry(text: str) -> tuple[int, int | None]:
    count, unless = value_and_option(text, "UNLESS_EXIT", _RETRY)
    return number(count, "a number of retries", 0), None if unless is None else number(unless, "an exit code")


class Settings:
    def __init__(self, part: Part, directory: str) -> None:
        self._part = part
        self._directory = directory
        self._warnings = part.reading.warnings
        self._variables: dict[str, dict[str, Variable]] = {}
        """Of the nodes that several VARS lines name."""
        self._for_all: set[object] = set()
        """Values from ALL_NODES lines. To override one is no slip."""
        self.statements: dict[str, Callable[[str, Place], None]] = {
            "PARENT": self._parent,
            "WEAK": self._weak,
            "VARS": self._vars,
            "SCRIPT": self._script,
            "PRE_SKIP": self._pre_skip,
            "RETRY": self._retry,
            "ABORT_DAG_ON": self._abort,
            "PRIORITY": self._priority,
            "CATEGORY": self._category,
            "MAXJOBS": self._max_jobs,
            "DONE": self._done,
            "NODE_STATUS_FILE": self._status_file,
            "DOT": self._dot,
        }

    def finish(self) -> None:
        for name, given in self._variables.items():
            self._part.nodes[self._part.index[name]].vars = tuple(given.values())

    def _nodes(self, name: str, characters: int = 0, settings: int = 1) -> list[Node]:
        nodes = self._part.named(name)
        self._part.spend(len(nodes) * (settings * BYTES_PER_SETTING + characters))
        return nodes

    def _parent(self, text: str, place: Place) -> None:
        words = split_words(text)
        capitals = list(map(str.upper, words))
        middle = capitals.index("CHILD") if "CHILD" in capitals else None
        if not middle or middle == len(words) - 1:
            missing = "CHILD is" if middle is None else "the children are" if middle else "the parents are"
            raise MistakeError(f"{missing} missing", f"write `{_PARENT}`")
        self._part.depend(words[:middle], words[middle + 1 :], place)

    def _weak(self, text: str, place: Place) -> None:
        word, text = take_word(text)
        if keyword_of(word) != "PARENT":
            raise misfit(f"WEAK {_PARENT}", word or None)
        cause = "WEAK is not supported, so the children wait for their parents to succeed"
        self._warnings.add(place, cause, "give the parents a POST script that exits with 0")
        self._parent(text, place)

    def _vars(self, text: str, place: Place) -> None:
        name, text = take_word(text)
        if not text:
            raise misfit(variables.FORM)
        given = variables.read_variables(text, place, self._warnings)
        nodes = self._nodes(name, len(text), len(given))
        if is_for_all := nodes is self._part.own:
            self._for_all.update(given)
        elif nodes and nodes[0].kind == SUBDAG:
            self._warnings.add(
                place, "VARS have no effect on a sub-DAG", "set them in the sub-DAG's own file"
            )
        keyed = {variable.name: variable for variable in given}
        if len(keyed) < len(given):
            self._warnings.add(place, "a name is given twice on this line, and the last counts", "remove one")
        shared = tuple(keyed.values())
        for node in nodes:
            if not node.vars:
                node.vars = shared
                continue
            if (known := self._variables.get(node.name)) is None:
                known = self._variables[node.name] = {old.name: old for old in node.vars}
            for variable in shared:
                replaced = known.pop(variable.name, None)
                known[variable.name] = variable
                if not is_for_all:
                    self._note_replacement(replaced, variable, f"VARS {variable.name}", place)

    def _note_replacement(self, old: object, new: object, what: str, place: Place) -> None:
        if old is not None and old != new and old not in self._for_all:
            self._warnings.add(place, f"this {what} replaces an earlier one of the same node", "remove one")

    def _script(self, text: str, place: Place) -> None:
        when, name, script = read_script(text, place, self._warnings)
        nodes = self._nodes(name, len(text))
        if when == "HOLD":
            advice = "a sink can run a command on each hold event"
            self._warnings.add(place, "SCRIPT HOLD is not supported, and has no effect", advice)
            return
        if nodes is self._part.own:
            self._for_all.add(script)
        elif nodes:
            self._note_replacement(getattr(nodes[0], when.lower()), script, f"{when} script", place)
        for node in nodes:
            setattr(node, when.lower(), script)

    def _pre_skip(self, text: str, place: Place) -> None:
        name, word = exactly(2, text, "PRE_SKIP NODE CODE")
        code = number(word, "an exit code", 0, 255)
        if not code:
            self._warnings.add(
                place, "PRE_SKIP 0 skips the node whenever its script succeeds", "use 1 to 255"
            )
        for node in self._nodes(name):
            node.pre_skip = code

    def _retry(self, text: str, place: Place) -> None:
        name, text = take_word(text)
        retries, unless_exit = read_retry(text)
        for node in self._not_final(name, "RETRY"):
            node.retries, node.unless_exit = retries, unless_exit

    def _abort(self, text: str, place: Place) -> None:
        name, text = take_word(text)
        word, returned = value_and_option(text, "RETURN", _ABORT)
        codes = (
            number(word, "an exit code"),
            None if returned is None else number(returned, "an exit code", 0, 255),
        )
        for node in self._not_final(name, "ABORT-DAG-ON"):
            node.abort_on, node.abort_return = codes

    def _priority(self, text: str, place: Place) -> None:
        name, word = exactly(2, text, "PRIORITY NODE NUMBER")
        priority = number(word, "a priority")
        for node in self._nodes(name):
            node.priority = priority

    def _category(self, text: str, place: Place) -> None:
        name, category = exactly(2, text, "CATEGORY NODE NAME")
        for node in self._nodes(name, len(category)):
            node.category = category

    def _not_final(self, name: str, keyword: str) -> list[Node]:
        nodes = self._nodes(name)
        if nodes and nodes[0].kind == FINAL:
            raise MistakeError(f"{keyword} cannot name the FINAL node", "remove this line")
        return nodes

    def _max_jobs(self, text: str, place: Place) -> None:
        category, word = exactly(2, text, "MAXJOBS CATEGORY NUMBER")
        self._part.spend(BYTES_PER_SETTING + len(category))
        self._part.max_jobs[category] = number(word, "a limit that lets a node run", 1), place

    def _done(self, text: str, place: Place) -> None:
        (name,) = exactly(1, text, "DONE NODE")
        if keyword_of(name) == "ALL_NODES":
            raise MistakeError("DONE cannot take ALL_NODES", "name each node on a line of its own")
        for node in self._not_final(name, "DONE"):
            node.done = True

    def _status_file(self, text: str, place: Place) -> None:
        if not (words := split_words(text)):
            raise misfit(_STATUS)
        file = StatusFile(words[0])
        for word in words[1:]:
            if keyword_of(word) == "ALWAYS_UPDATE":
                file = file._replace(always_update=True)
            elif word[0].isalpha():
                raise misfit(_STATUS, word)
            else:
                file = file._replace(seconds=max(0, number(word, "a number of seconds")))
        if self._part.status_file:
            self._warnings.add(place, "only the first NODE_STATUS_FILE is written", "remove one")
        else:
            self._part.status_file = file, place

    def _dot(self, text: str, place: Place) -> None:
        words = iter(split_words(text))
        if not (path := next(words, "")):
            raise misfit(_DOT)
        file = DotFile(path)
        for word in words:
            option = keyword_of(word)
            if option in ("UPDATE", "DONT_UPDATE"):
                file = file._replace(update=option == "UPDATE")
            elif option in ("OVERWRITE", "DONT_OVERWRITE"):
                file = file._replace(overwrite=option == "OVERWRITE")
            elif option == "INCLUDE" and (header := next(words, "")):
                lines = self._part.reading.lines_of(os.path.join(self._directory, header))
                file = file._replace(header="\n".join(lines))
            else:
                raise misfit(_DOT, None if option == "INCLUDE" else word)
        if self._part.dot_file:
            self._warnings.add(place, "only the first DOT file is written", "remove one")
        else:
            self._part.dot_file = file, place
