"""The jobs of one queue statement: their commands on one side, their attributes on the other."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain, repeat
from typing import Any, TypeVar

from jobyard.errors import InputError
from jobyard.submit import slips
from jobyard.submit.columns import Column, compact, each, filled, listed
from jobyard.submit.commands import BY_SPELLING, COMMANDS, SPELLINGS
from jobyard.submit.definitions import Context
from jobyard.submit.macros import Expander
from jobyard.submit.messages import MistakeError, Place
from jobyard.submit.queue import Queue

T = TypeVar("T")


class Batch:
    def __init__(
        self, queue: Queue, first_proc: int, cluster_id: Callable[[], int], context: Context
    ) -> None:
        self.queue = queue
        self.context = context
        self.disk = context.disk
        self.attributes: dict[str, Column[Any]] = {}
        self.keys = list(dict.fromkeys([*queue.definitions, *queue.variables]))
        self.commands = {BY_SPELLING[key].name: key for key in self.keys if key in BY_SPELLING}
        """The commands that are given, each with the spelling that counts."""
        for name in self.commands:
            if len(SPELLINGS[name]) > 1:
                self.commands[name] = self._winning_spelling(name)
        self._texts: dict[str, Column[str | None]] = {}
        self.expander = _expander(queue, first_proc, cluster_id, context)

    def _winning_spelling(self, name: str) -> str:
        variables, definitions = self.queue.variables, self.queue.definitions
        given = [key for key in SPELLINGS[name] if key in definitions or key in variables]
        return max(given, key=lambda key: key in definitions and definitions[key].pinned)

    def has(self, *names: str) -> bool:
        """Whether any of these commands has a value for any job."""
        return any(self.text(name) is not None for name in names if name in self.commands)

    def place(self, name: str) -> Place:
        key = self.commands.get(name, name)
        definition = None if key in self.queue.variables else self.queue.definitions.get(key)
        return definition.place if definition else self.queue.place

    def text(self, name: str) -> Column[str | None]:
        """A command or other key with its macros expanded. An empty value is the same as none."""
        if name in COMMANDS and name not in self.commands:
            return None
        if name not in self._texts:
            expanded = self.expander.lookup(self.commands.get(name, name), self.place(name))
            if isinstance(expanded, list):
                texts: list[Any] = list(map(str.strip, expanded))
                self._texts[name] = compact(texts if all(texts) else [text or None for text in texts])
            else:
                self._texts[name] = (expanded or "").strip() or None
        return self._texts[name]

    def value(self, name: str, convert: Callable[[str], T] | None = None) -> Column[T | None]:
        """The text through `convert`, or through the command's own converter."""
        texts = self.text(name)
        function: Callable[[str], Any] = convert or COMMANDS[name].convert
        if texts is None or function is str:
            return texts  # type: ignore[return-value]

        def located(text: str | None) -> Any:
            try:
                self.context.clock.check()
                return None if text is None else function(text)
            except MistakeError as mistake:
                raise self.error(name, mistake, text) from None

        return compact(each(located, texts))

    def default(self, attribute: str, value: Any) -> None:
        """Sets an attribute for the jobs that lack it."""
        self.attributes[attribute] = filled(self.attributes.get(attribute), value)

    def derive(self, rule: Callable[..., Mapping[str, Any]], *columns: Column[Any]) -> None:
        """Sets the attributes that `rule` returns for each job's values, which must be hashable."""

        def timed(*values: Any) -> Mapping[str, Any]:
            self.context.clock.check()
            return rule(*values)

        try:
            results = each(timed, *columns)
        except MistakeError as mistake:
            raise self.error(mistake.command or "queue", mistake) from None
        if not isinstance(results, list):
            self.attributes.update(results)
            return
        for attribute in dict.fromkeys(chain.from_iterable(results)):
            earlier = self.attributes.get(attribute)
            fallbacks: Iterable[Any] = earlier if isinstance(earlier, list) else repeat(earlier)
            column = [result.get(attribute, old) for result, old in zip(results, fallbacks, strict=False)]
            self.attributes[attribute] = compact(column)

    def error(self, name: str, mistake: MistakeError, text: str | None = None) -> InputError:
        cause, advice = slips.explain(mistake, text or listed(self.text(name))[0] or "", "the line")
        if name in self.commands or name in self.keys:
            cause = f"{self.written(name)}: {cause}"
        return self.place(name).error(cause, advice)

    def warn(self, name: str, cause: str, advice: str) -> None:
        self.context.warnings.add(self.place(name), cause, advice)

    def written(self, name: str) -> str:
        """The name as the file spells it."""
        definition = self.queue.definitions.get(self.commands.get(name, name))
        return definition.name if definition else name


def _expander(queue: Queue, first_proc: int, cluster_id: Callable[[], int], context: Context) -> Expander:
    def per_row(texts: Iterable[str]) -> Column[str]:
        context.budget.spend(queue.jobs)
        column = list(texts)
        if len(column) == 1:
            return column[0]
        return column if queue.repeats == 1 else [text for text in column for _ in range(queue.repeats)]

    def procs(prefix: str = "") -> Column[str]:
        numbers = range(first_proc, first_proc + queue.jobs)
        column = [f"{prefix}{number}" for number in numbers]
        return column if len(column) > 1 else column[0]

    def steps() -> Column[str]:
        return "0" if queue.repeats == 1 else list(map(str, range(queue.repeats))) * len(queue.rows)

    def row() -> Column[str]:
        return per_row(map(str, queue.rows))

    counters: dict[str, Callable[[], Column[str]]] = {
        "cluster": lambda: str(cluster_id()),
        "clusterid": lambda: str(cluster_id()),
        "jobid": lambda: procs(f"{cluster_id()}."),
        "process": procs,
        "procid": procs,
        "step": steps,
        "row": row,
        "itemindex": row,
    }
    variables = {key: partial(per_row, column) for key, column in queue.variables.items()}
    return Expander(context, queue.definitions, queue.jobs, variables=variables, counters=counters)
