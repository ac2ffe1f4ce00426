"""The items of a queue statement: words, rows of a list, or names of files."""

import os
import re

from jobyard.submit import limits
from jobyard.submit.definitions import Context
from jobyard.submit.messages import MistakeError, Place, shown
from jobyard.submit.shell_habits import shell_advice

_UNIT_SEPARATOR = "\x1f"  # parts the fields of rows that programs write, so that fields can hold commas
# A no-break space is what a spreadsheet or a web page leaves at the edge of a cell.
BLANKS = " \t\xa0"
_UP_TO_A_WILDCARD = re.compile(r"(?=.)[^*?[]*[^/]*/*", re.DOTALL)


def split_words(lines: list[str]) -> list[str]:
    return " ".join(lines).replace(",", " ").split()


def nonblank(lines: list[str]) -> list[str]:
    # A spreadsheet saves an empty row as nothing but its commas.
    return [line.strip(BLANKS) for line in lines if line.strip(BLANKS + ",")]


def read_rows(source: str, place: Place, context: Context) -> list[str]:
    """The rows of a file, of standard input (`-`) or of a command's output (`command |`)."""
    site = context.site
    if source.endswith("|"):
        return nonblank(site.run(source[:-1].strip()))
    lines = site.read("/dev/stdin" if source == "-" else site.map_location(source))
    rows = nonblank(lines)
    if "\n#" in "\n" + "\n".join(rows):
        number = next(number for number, line in enumerate(lines, 1) if line.lstrip(BLANKS).startswith("#"))
        context.warnings.add(
            place,
            f"line {number} of {source} starts with # and makes a job: an item file has no comments",
            "remove the line if it is not an item",
        )
    return rows


def split_rows(rows: list[str], names: list[str], place: Place, context: Context) -> list[list[str]]:
    """One column for each variable. Commas or blanks part the fields, and the last takes the rest."""
    if not rows:
        return [[] for _ in names]
    text = "\n".join(rows)
    if len(names) == 1:
        columns = [rows]
    elif _UNIT_SEPARATOR in text:
        padding = [""] * len(names)
        table = ([*row.split(_UNIT_SEPARATOR), *padding][: len(names)] for row in rows)
        columns = [[field.strip(BLANKS) for field in column] for column in zip(*table, strict=True)]
    else:
        # One pass over the whole text, which also fills in the fields that a short row lacks.
        field = rf"([^,{BLANKS}\n]*+)[{BLANKS}]*+,?+[{BLANKS}]*+"
        pieces = re.split("(?m)^" + field * (len(names) - 1) + "(.*)", text)
        columns = [pieces[index :: len(names) + 1] for index in range(1, len(names) + 1)]
    _warn_of_spreadsheet_forms(text, columns, names, place, context)
    return columns


def _warn_of_spreadsheet_forms(
    text: str, columns: list[list[str]], names: list[str], place: Place, context: Context
) -> None:
    first = text.partition("\n")[0]
    if [column[0].lower() for column in columns] == [name.lower() for name in names] and "\n" in text:
        cause = f"the first row, {shown(first)}, looks like a header and makes a job"
        context.warnings.add(place, cause, "remove it, or skip it with a slice: `from [1:] ...`")
    if first.startswith(("```", "sep=")):
        context.warnings.add(
            place, f"the first row, {shown(first)}, is not data but makes a job", "remove it"
        )
    if len(names) == 1:
        return
    if "\n" in text and not columns[-1][0] and all(columns[-1][1:]):
        cause = f"only the first row has no value for $({names[-1]}), and it makes a job"
        context.warnings.add(place, cause, "remove it if it is a title")
    if all(field.endswith(",") for field in columns[-1]):
        cause = f"every row ends in a comma, which becomes part of $({names[-1]})"
        context.warnings.add(place, cause, "remove the commas, or name one more variable")
    if (
        ";" in first
        and first.count(";") == len(names) - 1
        and all(";" in row for row in text.split("\n", 20)[:20])
    ):
        cause = f"semicolons do not part the fields of a row such as {shown(first)}"
        context.warnings.add(place, cause, "part them with commas or blanks")
    if '"' in text:
        warn_of_quotes(columns, place, context)


def warn_of_quotes(columns: list[list[str]], place: Place, context: Context) -> None:
    if any('\n"' in "\n" + "\n".join(column) for column in columns[:-1]):
        cause = "double quotes do not group the fields of a row, and stay in the values"
        context.warnings.add(place, cause, "remove them, and put the field that has blanks or commas last")


def match_files(patterns: list[str], kind: str, place: Place, context: Context) -> list[str]:
    """The names that match, each once. As in HTCondor, a directory's name ends in a slash."""
    if not patterns:
        raise MistakeError("there is no pattern to match", "write one, such as `queue name matching *.dat`")
    cwd = context.site.cwd
    found: dict[str, None] = {}
    for pattern in patterns:
        names = _matches(context.site.map_location(pattern), context)
        names = [os.path.join(name, "") if os.path.isdir(os.path.join(cwd, name)) else name for name in names]
        if kind != "any":
            names = [name for name in names if name.endswith("/") == (kind == "dir")]
        if not names:
            what = {"any": "nothing", "file": "no file", "dir": "no directory"}[kind]
            advice = shell_advice(pattern) or f"check it against {cwd}"
            context.warnings.add(place, f"{shown(pattern)} matches {what}", advice)
        found.update(dict.fromkeys(sorted(names, key=os.fsencode)))
    return list(found)


def _matches(pattern: str, context: Context) -> list[str]:
    """A level at a time, since `..` and links can make each level larger than the last."""
    import glob

    limits.check_pattern(pattern)
    names = [""]
    for level in _UP_TO_A_WILDCARD.findall(pattern):
        folders, names = names, []
        for folder in folders:
            context.clock.check()
            found = glob.glob(level, root_dir=os.path.join(context.site.cwd, folder))
            context.budget.spend(len(found), len(found) * len(folder))
            names += (folder + name for name in found)
    return names if pattern else []
