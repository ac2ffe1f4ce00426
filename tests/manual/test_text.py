"""What can be checked of a page without running it: its links, and the commands that it only mentions."""

import ast
import re
import shlex

import pytest
from manual.pages import PAGES, ROOT, SHELLS, blocks_of, name_of, prose_of

from jobyard.cli import main
from jobyard.errors import InputError

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def links_of(page):
    targets = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page))
    parts = (target.partition("#") for target in targets)
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in links_of(page):
        assert path.exists()
        assert not anchor or anchor in anchors_of(path), path


def test_the_readme_leads_to_every_page():
    assert set(ROOT.resolve().glob("docs/**/*.md")) <= {path for path, _ in links_of(ROOT / "README.md")}


def test_pages_that_the_code_names_exist():
    sources = [path for folder in ("src", "tests", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    named = {name for path in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def calls_in(line):
    """The words after each `jobyard` that begins a command."""
    lexer = shlex.shlex(line.replace("\\\n", " "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands = [[]]
    for word in lexer:
        if word and not word.strip(lexer.punctuation_chars):
            commands.append([word] if ">" in word or word == "<" else [])
        elif commands[-1] or word not in ("sudo", "exec", "do", "then", "if", "until", "while"):
            commands[-1].append(word)
    return [without_snapshot(words[1:]) for words in commands if words[:1] == ["jobyard"]]


def without_snapshot(words):
    return words[2:] if words[:1] == ["--snapshot"] else words


def parse(line):
    for name, *words in calls_in(line):
        if name not in main.COMMANDS:
            raise InputError(f"{name} is not a command")
        main.load(name).parse(name, words)


@each_page
def test_blocks_that_cannot_run_are_parsed(page):
    for block in blocks_of(page):
        if "not-run" in block.marks and block.language == "python":
            ast.parse(block.text)
        elif "not-run" in block.marks and block.language in SHELLS:
            for command in block.commands():
                parse(command.text)


@pytest.mark.parametrize("line", ["sudo jobyard q --wach > x", "x=$(jobyard wait)", "true && jobyard ls"])
def test_a_wrong_command_is_noticed(line):
    with pytest.raises(InputError):
        parse(line)


@each_page
def test_commands_in_the_prose_have_the_options_that_they_are_given(page):
    """They are fragments with placeholders, which the parser would refuse."""
    for span in re.findall(r"`([^`]+)`", prose_of(page)):
        words = re.split(r" --(?: |$)|&&|\||--engine-option=", span)[0].split()
        is_whole = words[:1] == ["jobyard"]
        name, *rest = without_snapshot(words[is_whole:]) or ["COMMAND"]
        if name in main.COMMANDS:
            known = main.load(name).parser(name)._option_string_actions
            assert {word.partition("=")[0] for word in rest if word.startswith("--")} <= set(known), span
        elif is_whole:
            assert name in ("COMMAND", "...", "--help", "--version"), span
