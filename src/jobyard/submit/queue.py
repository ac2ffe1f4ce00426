"""The `queue` statement: how many jobs, and with which items."""

import re
from typing import NamedTuple

from jobyard.model.submission import MAX_JOBS
from jobyard.submit import expressions, items
from jobyard.submit.definitions import Context, Definition, key_of
from jobyard.submit.limits import MAX_VARIABLES
from jobyard.submit.lines import Lines
from jobyard.submit.messages import MistakeError, Place, closest, shown
from jobyard.submit.tables import take_table

_KEYWORD = re.compile(r"(?<![^\s,])(in|from|matching)(?![^\s(\[])", re.IGNORECASE | re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
_BARE_NAME = re.compile(rf"\$?\{{?({_VARIABLE.pattern})\}}?")
_BOUND = r"\s*(-?[0-9]{1,18})?\s*+"
_SLICE = re.compile(rf"\[{_BOUND}(?::{_BOUND})?(?::{_BOUND})?\](?![^\s(])\s*")
_KIND = re.compile(r"(files?|dirs?|any)(?:\s+|(?=[(\[]))", re.IGNORECASE | re.ASCII)
_BYTES_PER_ITEM = 56  # besides its characters
_FORMS = "write `queue 5`, `queue name in (a b)`, `queue name from list.txt` or `queue name matching *.dat`"


class Queue(NamedTuple):
    place: Place
    definitions: dict[str, Definition]
    """Those in force at this statement."""
    repeats: int
    """Jobs for each row."""
    rows: range
    """The position of each chosen row among all the items."""
    variables: dict[str, list[str]]
    """One value a row."""

    @property
    def jobs(self) -> int:
        return self.repeats * len(self.rows)


def take_inline_items(statement: str, lines: Lines) -> list[str] | None:
    """The lines up to the `)` of a list that the statement opens and does not close."""
    keyword = _KEYWORD.search(statement)
    if not keyword or not _is_open(statement[keyword.end() :]):
        return None
    # A row of `from` is free text and may well end in a parenthesis.
    words_only = keyword[1].lower() != "from"
    block = lines.block(lambda line: line.startswith(")") or (words_only and _closes(line)))
    if block is None:
        raise MistakeError("the list of items is never closed", "add a line that holds only `)`")
    last = block.pop().strip()
    if not last.startswith(")"):
        block.append(last.removesuffix(")"))
    elif (rest := last[1:].strip()) and not rest.startswith("#"):
        raise MistakeError(f"{shown(rest)} follows the `)` that closes the items", "move it to its own line")
    return [line for line in block if not line.lstrip().startswith("#")]


def _is_open(source: str) -> bool:
    return source.count("(") > source.count(")")


def _closes(line: str) -> bool:
    return line.endswith(")") and not line.startswith("#") and line.count(")") > line.count("(")


def parse_queue(
    statement: str,
    inline: list[str] | None,
    place: Place,
    definitions: dict[str, Definition],
    context: Context,
) -> Queue:
    """`statement` is what follows the word `queue`, with its macros expanded."""
    keyword = _KEYWORD.search(statement)
    if not keyword:
        return Queue(place, definitions, _count(statement, definitions), range(1), {})
    count, names = _split_head(statement[: keyword.start()])
    form, source = keyword[1].lower(), statement[keyword.end() :].strip()
    chosen, source = _take_slice(source)
    kind = "any"
    if form == "matching" and (qualifier := _KIND.match(source)):
        kind, source = qualifier[1].lower().removesuffix("s"), source[qualifier.end() :]
        if chosen == slice(None):
            chosen, source = _take_slice(source)
    table, source = take_table(source) if form == "from" else (None, source)
    if table and chosen == slice(None):
        chosen, source = _take_slice(source)

    listed = _listed_lines(source, inline)
    if form == "from":
        found = items.nonblank(listed) if listed is not None else items.read_rows(source, place, context)
    else:
        found = items.split_words(listed if listed is not None else [source])
    if table:
        header, found = table.take_header(found)
        names = _header_names(header, names, place, context) if header else names
    names = names or ["Item"]
    if form == "matching":
        found = items.match_files(found, kind, place, context)
    elif not found:
        context.warnings.add(place, "this queue statement has no items, so it queues nothing", "add items")

    rows = range(len(found))[chosen]
    if found and not rows:
        cause = f"the slice chooses none of the {len(found):,} items, so nothing is queued"
        context.warnings.add(place, cause, "widen the slice; the first item is number 0")
    repeats = _count(count, definitions)
    check_job_count(repeats * len(rows))
    context.budget.spend(len(rows) * len(names), sum(map(len, found)) + _BYTES_PER_ITEM * len(found))
    if table:
        columns = table.columns(found[chosen], len(names))
        items.warn_of_quotes(columns, place, context)
    elif form == "from":
        columns = items.split_rows(found[chosen], names, place, context)
    else:
        columns = [found[chosen], *([""] * len(rows) for _ in names[1:])]
        if len(names) > 1:
            cause = f"`queue ... {form}` fills only its first variable, so $({names[1]}) is empty"
            context.warnings.add(place, cause, "use `from`, with one row a line")
    return Queue(place, definitions, repeats, rows, dict(zip(map(key_of, names), columns, strict=True)))


def check_job_count(jobs: int) -> None:
    if jobs > MAX_JOBS:
        raise MistakeError(f"this makes {jobs:,} jobs, and the limit is {MAX_JOBS:,}", "submit them in parts")


def _count(text: str, definitions: dict[str, Definition]) -> int:
    if not text:
        return 1
    try:
        value = int(text) if re.fullmatch(r"[0-9]{1,100}", text) else expressions.evaluate(text)
    except MistakeError:
        value = None
    if not isinstance(value, int | float) or not 0 <= value < 1e100:
        guesses = (closest(word, ("from", "matching")) for word in text.split()[:10])
        guess = next(filter(None, guesses), None) or _with_macros(text, definitions)
        raise MistakeError(
            f"{shown(text)} is not a number of jobs", f"did you mean {guess}?" if guess else _FORMS
        )
    return int(value)


def _with_macros(count: str, definitions: dict[str, Definition]) -> str | None:
    """The statement with `$(n)` for each `n`, `$n` or `${n}` that names a macro, if any does."""
    mended = _BARE_NAME.sub(
        lambda name: f"$({name[1]})" if key_of(name[1]) in definitions else name[0], count
    )
    return shown(f"queue {mended}") if mended != count else None


def _split_head(head: str) -> tuple[str, list[str]]:
    """The count and the variables that come before `in`, `from` or `matching`."""
    names: list[str] = []
    count_end = len(head)
    for word in reversed(list(re.finditer(r"[^\s,]+", head))):
        if not _VARIABLE.fullmatch(word[0]):
            break
        names.append(word[0])
        count_end = word.start()
    names.reverse()
    _check_names(names)
    return head[:count_end].strip().rstrip(","), names


def _header_names(header: list[str], named: list[str], place: Place, context: Context) -> list[str]:
    """As in HTCondor, a table's header outranks the variables that the statement names."""
    for name in header:
        if not _VARIABLE.fullmatch(name):
            raise MistakeError(
                f"{shown(name)} in the table's header is not a name for a variable",
                "start with a row like `sample,size`, or write `queue a,b from table(header=none) ...`",
            )
    _check_names(header)
    keys = set(map(key_of, header))
    if lost := [name for name in named if key_of(name) not in keys]:
        cause = f"the table's first row names the variables, and {lost[0]} is not in it"
        context.warnings.add(place, cause, "use the header's names, or write `table(header=none)`")
    return header


def _check_names(names: list[str]) -> None:
    if len(names) > MAX_VARIABLES:
        raise MistakeError(
            f"there are more than {MAX_VARIABLES} variables", "let the last take the row's rest"
        )
    if len(set(map(key_of, names))) < len(names):
        raise MistakeError("a variable is named twice", "give each column its own name")


def _take_slice(source: str) -> tuple[slice, str]:
    found = _SLICE.match(source)
    if not found:
        return slice(None), source
    start, stop, step = (None if bound is None else int(bound) for bound in found.groups())
    if step is not None and step < 1:
        raise MistakeError(f"the slice {found[0].strip()} does not step forward", "use a step of 1 or more")
    return slice(start, stop, step), source[found.end() :]


def _listed_lines(source: str, inline: list[str] | None) -> list[str] | None:
    """The text between the parentheses, or None when the statement has none."""
    if not source:
        raise MistakeError("the queue statement ends before its items", _FORMS)
    if not source.startswith("("):
        if inline is not None:
            raise MistakeError(f"{shown(source)} has a `(` in the middle", "start the list with the `(`")
        return None
    if inline is not None:
        return [_without_comment(source[1:]), *inline]
    if not source.endswith(")"):
        raise MistakeError(f"{shown(source)} goes on after the list of items", "end the line with the `)`")
    return [source[1:-1]]


def _without_comment(line: str) -> str:
    return "" if line.lstrip().startswith("#") else line
