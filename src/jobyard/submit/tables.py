"""`queue from table`: rows that only a separator parts, under a header that names the variables."""

import re
from typing import NamedTuple

from jobyard.submit.items import BLANKS
from jobyard.submit.messages import MistakeError, shown

# With nothing after it, `table` is the name of a file or of a command.
_TABLE = re.compile(r"table(?:\(([^()]*)\))?(?:\s+(?=[^\s|])|(?=\([^)]*$))", re.IGNORECASE | re.ASCII)


class Table(NamedTuple):
    header: int | None = 0
    """The number of the row that names the variables."""
    separator: str = ","

    def take_header(self, rows: list[str]) -> tuple[list[str], list[str]]:
        """The names in the header, if there is one, and the rows below it."""
        if self.header is None or self.header >= len(rows):
            return [], rows if self.header is None else []
        names = [name.strip(BLANKS) for name in rows[self.header].split(self.separator)]
        return names, rows[self.header + 1 :]

    def columns(self, rows: list[str], count: int) -> list[list[str]]:
        """The last column takes the rest of a long row, and a short row is filled with empty fields."""
        if not rows:
            return [[] for _ in range(count)]
        separator = re.escape(self.separator)
        pieces = re.split(
            "(?m)^" + rf"([^{separator}\n]*+){separator}?" * (count - 1) + "(.*)", "\n".join(rows)
        )
        return [[field.strip(BLANKS) for field in pieces[i :: count + 1]] for i in range(1, count + 1)]


def take_table(source: str) -> tuple[Table | None, str]:
    """The `table` or `table(OPTIONS)` that starts the source, and what follows it."""
    found = _TABLE.match(source)
    if not found:
        return None, source
    table = Table()
    for option in re.findall(r"(?i)sep=\S|[^\s,]+", re.sub(r" ?= ?", "=", found[1] or "")):
        name, _, value = option.partition("=")
        if option.lower() in ("header=none", "csv"):
            table = table._replace(header=None)
        elif name.lower() == "header" and re.fullmatch("[0-9]{1,9}", value):
            table = table._replace(header=int(value))
        elif name.lower() == "sep" and value:
            table = table._replace(separator=value)
        else:
            advice = "use header=none, header=NUMBER or sep=CHARACTER"
            raise MistakeError(f"{shown(option)} is not an option of `table` here", advice)
    return table, source[found.end() :]
