"""The manual's pages, and the code blocks in them. docs/contributing.md describes the marks on a block."""

import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]

SHELLS = ("sh", "console")
_CODE = (*SHELLS, "python", "toml")
_DATA = ("", "text", "json", "yaml")
_MARKS = ("file", "fails", "until", "needs", "not-run")
_FENCED = re.compile(r"^( *)(`{3,}|~{3,})(.*)\n((?s:.*?))^ *\2 *$", re.M)


@dataclass
class Command:
    line: int
    text: str
    shown: str | None
    """What the page says that it prints."""


@dataclass
class Block:
    page: Path
    line: int
    language: str
    marks: dict[str, str]
    text: str

    @property
    def is_run(self):
        return self.language in _CODE and "not-run" not in self.marks

    def commands(self):
        """Of a shell block, each by itself: `set -e` would overlook a failure on the left of `&&`."""
        found, lines = [], list(enumerate(self.text.splitlines(), self.line + 1))
        is_transcript = self.language == "console"
        while lines:
            number, text = lines.pop(0)
            if is_transcript and not text.startswith("$ "):
                assert found, f"{self.page}:{number}: a console block begins with `$ `"
                found[-1].shown += f"{text}\n"
            elif text.strip() and not text.lstrip().startswith("#"):
                text = text.removeprefix("$ ")
                while problem := _syntax_problem(text):
                    assert lines, f"{self.page}:{number}: {problem}"
                    text += f"\n{lines.pop(0)[1]}"
                found.append(Command(number, text, "" if is_transcript else None))
        return found


def _syntax_problem(text):
    if text.endswith("\\"):
        return "it ends with a backslash"
    return subprocess.run(["bash", "-n"], input=text, capture_output=True, text=True).stderr


def blocks_of(page):
    text, found = page.read_text(), []
    for match in _FENCED.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        language, *words = shlex.split(match[3]) or [""]
        marks = dict(word.partition("=")[::2] for word in words)
        assert language in _CODE + _DATA, f"{page}:{line}: the language must be one of {_CODE + _DATA}"
        assert set(marks) <= set(_MARKS), f"{page}:{line}: the marks are {_MARKS}"
        assert marks.get("not-run") != "", f"{page}:{line}: say why it is not run"
        found.append(Block(page, line, language, marks, re.sub(rf"(?m)^{match[1]}", "", match[4])))
    return found


def prose_of(page):
    return _FENCED.sub("", page.read_text())


def name_of(page):
    return str(page.relative_to(ROOT))
