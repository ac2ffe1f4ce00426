"""Reads one DAG file with its includes. Nodes may be named before they are declared."""

import os
from collections.abc import Callable

from jobyard.model.dag import FINAL, JOB, SUBDAG, Description, Node
from jobyard.submit.dag import keywords
from jobyard.submit.dag.part import Part
from jobyard.submit.dag.reading import Reading
from jobyard.submit.dag.settings import Settings
from jobyard.submit.dag.words import Statements, exactly, keyword_of, misfit, split_words
from jobyard.submit.messages import MistakeError, Place, shown

_FORMS = {
    JOB: "JOB NAME FILE [DIR DIRECTORY] [NOOP] [DONE]",
    FINAL: "FINAL NAME FILE [DIR DIRECTORY] [NOOP]",
    SUBDAG: "SUBDAG EXTERNAL NAME FILE [DIR DIRECTORY] [NOOP] [DONE]",
}
_SPLICE = "SPLICE NAME FILE [DIR DIRECTORY]"
_DESCRIPTION = "SUBMIT-DESCRIPTION NAME {"

Parts = dict[tuple[str, str], Part]
"""The files that have been spliced, each of which is read once."""


def read_part(reading: Reading, path: str, directory: str, parts: Parts, text: bytes | None = None) -> Part:
    """The files that `path` names start from `directory`, which is left out of the nodes' own."""
    parser = _Parser(reading, directory, parts)
    parser.read(path, text)
    return parser.finish()


class _Parser:
    def __init__(self, reading: Reading, directory: str, parts: Parts) -> None:
        self._reading, self._directory, self._parts = reading, directory, parts
        self._part = Part(reading)
        self._later: list[tuple[str, str, str, Place]] = []
        self._declarations: dict[str, Callable[[str, Place, Statements], None]] = {
            "JOB": self._job,
            "NODE": self._job,
            "FINAL": self._final,
            "SUBDAG": self._subdag,
            "SPLICE": self._splice,
            "INCLUDE": self._include,
            "SUBMIT_DESCRIPTION": self._description,
            "REJECT": self._reject,
        }

    def read(self, path: str, text: bytes | None = None) -> None:
        with self._reading.inside(path, self._directory):
            statements = Statements(self._reading.lines_of(path, text))
            for number, line in statements:
                word = line.split(None, 1)[0]
                keyword, rest, place = keyword_of(word), line[len(word) :].lstrip(), Place(path, number)
                try:
                    if declare := self._declarations.get(keyword):
                        declare(rest, place, statements)
                    else:
                        if keyword in ("SERVICE", "PROVISIONER"):
                            self._left_out(rest, place, statements)
                        self._later.append((keyword, word, rest, place))
                except MistakeError as mistake:
                    self._reading.report(place, mistake, line)
                    self._part.left_out.update(rest.split()[keyword == "SUBDAG" :][:1])

    def finish(self) -> Part:
        part, settings = self._part, Settings(self._part, self._directory)
        for keyword, word, rest, place in self._later:
            try:
                if apply := settings.statements.get(keyword):
                    apply(rest, place)
                else:
                    keywords.pass_over(part, word, rest, place)
            except MistakeError as mistake:
                self._reading.report(place, mistake, rest)
        settings.finish()
        if part.descriptions:
            for node in part.nodes:
                if node.kind != SUBDAG and node.file in part.descriptions:
                    node.file, node.inline = "", part.descriptions[node.file]
        return part

    def _job(self, text: str, place: Place, statements: Statements) -> None:
        self._part.add(self._node(JOB, split_words(text), place, statements))

    def _final(self, text: str, place: Place, statements: Statements) -> None:
        self._part.add(self._node(FINAL, split_words(text), place, statements))

    def _subdag(self, text: str, place: Place, statements: Statements) -> None:
        words = split_words(text)
        if not words or keyword_of(words[0]) != "EXTERNAL":
            self._part.left_out.update(words[:1])
            raise MistakeError("EXTERNAL is missing", f"write `{_FORMS[SUBDAG]}`")
        node = self._node(SUBDAG, words[1:], place, statements)
        if node.inline is not None:
            raise MistakeError("a sub-DAG cannot be written inline", "move it into a file of its own")
        self._part.add(node)

    def _left_out(self, text: str, place: Place, statements: Statements) -> None:
        self._part.left_out.add(self._node(JOB, split_words(text), place, statements).name)

    def _node(self, kind: str, words: list[str], place: Place, statements: Statements) -> Node:
        if len(words) < 2:
            raise misfit(_FORMS[kind])
        node = Node(words[0], place.file, place.line or 0, kind, words[1])
        options = words[2:]
        if words[1].startswith(("{", "@=")):
            node.file = ""
            node.inline, options = self._inline(words[1:], place, statements)
        remaining = iter(options)
        for word in remaining:
            option = keyword_of(word)
            if option == "DIR" and (directory := next(remaining, "")):
                node.directory = directory
            elif option == "NOOP":
                node.noop = True
            elif option == "DONE" and kind == FINAL:
                self._reading.warnings.add(place, "DONE has no effect on the FINAL node", "use NOOP")
            elif option == "DONE":
                node.done = True
            else:
                raise misfit(_FORMS[kind], None if option == "DIR" else word)
        return node

    def _inline(self, words: list[str], place: Place, statements: Statements) -> tuple[int, list[str]]:
        """The description's index, and the words that follow its opening and its closing."""
        opener, *options = words
        if (opener[0] == "{" and opener != "{") or opener == "@=" or any("=" in word for word in options[:2]):
            raise MistakeError(
                "an inline description starts on the line after `{` or `@=TAG`",
                "put each submit command on a line of its own, and then `}` or `@TAG`",
            )
        line, text, more = statements.block("}" if opener == "{" else f"@{opener[2:]}")
        self._reading.spend(len(text) + len(place.file))
        self._reading.descriptions.append(Description(place.file, line, text))
        return len(self._reading.descriptions) - 1, options + more

    def _description(self, text: str, place: Place, statements: Statements) -> None:
        words = split_words(text)
        if len(words) < 2 or not words[1].startswith(("{", "@=")):
            raise misfit(_DESCRIPTION, words[1] if words[1:] else None)
        index, extra = self._inline(words[1:], place, statements)
        if extra:
            raise misfit(_DESCRIPTION, extra[0])
        if (first := self._part.descriptions.setdefault(words[0], index)) != index:
            file, line, _ = self._reading.descriptions[first]
            cause = f"duplicate description {shown(words[0])}: it is already declared at {file}:{line - 1}"
            raise MistakeError(cause, "rename one of the two")

    def _include(self, text: str, place: Place, statements: Statements) -> None:
        (file,) = exactly(1, text, "INCLUDE FILE")
        try:
            self.read(os.path.join(self._directory, file))
        except MistakeError as mistake:
            # Every node that it would have declared would be reported as unknown.
            self._reading.report(place, mistake, text)
            raise self._reading.refusal() from None

    def _splice(self, text: str, place: Place, statements: Statements) -> None:
        words = split_words(text)
        if words[2:] and keyword_of(words[2]) != "DIR":
            raise misfit(_SPLICE, words[2])
        if len(words) not in (2, 4):
            raise misfit(_SPLICE, words[4] if words[4:] else None)
        own_directory = words[3] if words[3:] else ""
        directory = os.path.join(self._directory, own_directory)
        path = os.path.join(directory, words[1])
        identity = self._reading.identity(path, directory)
        if identity not in self._parts:
            self._parts[identity] = read_part(self._reading, path, directory, self._parts)
        inner = self._parts[identity]
        for keyword, file in (("NODE_STATUS_FILE", inner.status_file), ("DOT", inner.dot_file)):
            if file:
                cause = f"{keyword} has no effect in a splice"
                self._reading.warnings.add(file[1], cause, "move it to the outermost DAG")
        self._part.splice(words[0], inner, own_directory, place)

    def _reject(self, text: str, place: Place, statements: Statements) -> None:
        raise MistakeError("REJECT marks this file as one that must not run", "remove the line to run it")
