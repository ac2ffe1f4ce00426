"""Expands macros for all the jobs of a queue statement at once."""

from collections.abc import Callable, Mapping

from jobyard.submit import functions, limits
from jobyard.submit.columns import Column, each, listed, rows
from jobyard.submit.definitions import Context, Definition
from jobyard.submit.messages import MistakeError, Place
from jobyard.submit.templates import Call, Reference, Template, compile_template

PerJob = Mapping[str, Callable[[], Column[str]]]
"""Macros that queueing defines. Each is computed when first needed."""


class Expander:
    def __init__(
        self,
        context: Context,
        definitions: Mapping[str, Definition],
        count: int = 1,
        *,
        variables: PerJob | None = None,
        counters: PerJob | None = None,
    ) -> None:
        """The `variables` of a queue statement outrank `definitions`, which outrank `counters`."""
        self._context = context
        self._definitions = definitions
        self._count = count
        self._variables = variables or {}
        self._counters = counters or {}
        self._known: dict[str, Column[str] | None] = {}
        self._chain: list[str] = []
        self._depth = 0

    def lookup(self, key: str, place: Place) -> Column[str] | None:
        """A macro's expanded value, or None when it is not defined."""
        if key not in self._known:
            if key in self._chain:
                loop = " uses ".join(f"$({name})" for name in [*self._chain[self._chain.index(key) :], key])
                raise place.error(f"macros refer to each other in a loop: {loop}", "give one a plain value")
            self._chain.append(key)
            self._known[key] = self._compute(key, place)
            self._chain.pop()
        return self._known[key]

    def was_read(self, key: str) -> bool:
        return key in self._known

    def expand(self, text: str, place: Place) -> Column[str]:
        try:
            return self._fill(compile_template(text), place)
        except MistakeError as mistake:
            raise place.error(mistake.cause, mistake.advice) from None

    def _compute(self, key: str, place: Place) -> Column[str] | None:
        if key in self._variables:
            items = self._variables[key]()
            if "$" not in "".join(listed(items)):
                return items
            return self._per_job(items, lambda item, job: self._expand_item(item, job, place))
        if definition := self._definitions.get(key):
            definition.used = True
            return self.expand(definition.text, definition.place)
        if key in self._counters:
            return self._counters[key]()
        return self._context.constants.get(key)

    def _expand_item(self, item: str, job: int, place: Place) -> str:
        return _at(_OneJob(self, job).expand(item, place), 0) if "$" in item else item

    def _fill(self, template: Template, place: Place) -> Column[str]:
        if self._depth > limits.MAX_MACRO_DEPTH:
            raise MistakeError(f"macros nest more than {limits.MAX_MACRO_DEPTH} deep", "use fewer steps")
        self._context.clock.check()
        self._depth += 1
        parts: list[Column[str]] = []
        for part in template:
            if isinstance(part, Reference):
                parts.append(self._reference(part, place))
            else:
                parts.append(part if isinstance(part, str) else self._call(part, place))
        self._depth -= 1
        return parts[0] if len(parts) == 1 else self._join(parts)

    def _join(self, parts: list[Column[str]]) -> Column[str]:
        constants = [part for part in parts if isinstance(part, str)]
        length = sum(map(len, constants))
        limits.check_length(length)
        if len(constants) == len(parts):
            self._context.budget.spend(1, length)
            return "".join(constants)
        self._context.budget.spend(self._count * len(parts), self._count * length)
        for part in parts:
            if isinstance(part, list):
                characters = sum(map(len, part))
                limits.check_length(length := length + characters // self._count)
                self._context.budget.spend(0, characters)
        return list(map("".join, rows(parts)))

    def _reference(self, reference: Reference, place: Place) -> Column[str]:
        names = self._fill(reference.name, place)
        if isinstance(names, str):
            return self._value_or_default(names, reference.default, place)
        return self._per_job(
            names,
            lambda name, job: _at(_OneJob(self, job)._value_or_default(name, reference.default, place), 0),
        )

    def _value_or_default(self, name: str, default: Template | None, place: Place) -> Column[str]:
        value = self.lookup(name.lower(), place)
        if default is None:
            if value is None:
                self._context.undefined.setdefault(name, place)
            return value or ""
        if value is not None and all(listed(value)):
            return value
        return each(lambda given, fallback: given or fallback, value, self._fill(default, place))

    def _call(self, call: Call, place: Place) -> Column[str]:
        bodies = self._fill(call.body, place)
        varies = isinstance(bodies, list) or call.function.startswith("RANDOM")
        current_job = 0

        def lookup(name: str) -> str | None:
            nonlocal varies
            key = name.lower()
            if not (key in self._definitions or key in self._variables or key in self._counters):
                return self._context.constants.get(key)
            column = self.lookup(key, place)
            if isinstance(column, list):
                varies = True
                return column[current_job]
            return column

        scope = functions.Scope(lookup, self._context.site)

        def result(body: str, job: int) -> str:
            nonlocal current_job
            current_job = job
            self._context.clock.check()
            text = functions.call(call.function, body, scope)
            self._context.budget.spend(0, len(text))
            return text

        # Which macros a function reads is known only once it has run.
        first = result(_at(bodies, 0), 0)
        if not varies or self._count == 1:
            return first
        return self._per_job(bodies, result)

    def _per_job(self, texts: Column[str], compute: Callable[[str, int], str]) -> Column[str]:
        if self._count == 1:
            return compute(_at(texts, 0), 0)
        self._context.budget.spend(self._count)
        return list(
            map(compute, texts if isinstance(texts, list) else [texts] * self._count, range(self._count))
        )


class _OneJob(Expander):
    """For text that only one job has. Expanding that for all would take the square of their number."""

    def __init__(self, whole: Expander, job: int) -> None:
        super().__init__(
            whole._context, whole._definitions, variables=whole._variables, counters=whole._counters
        )
        self._whole, self._job, self._depth = whole, job, whole._depth

    def lookup(self, key: str, place: Place) -> str | None:
        whole = self._whole
        depth, whole._depth = whole._depth, self._depth
        column = whole.lookup(key, place)
        whole._depth = depth
        return None if column is None else _at(column, self._job)


def expand_now(text: str, place: Place, context: Context, definitions: Mapping[str, Definition]) -> str:
    """For `if`, `include` and `queue` lines, which are read before there are jobs."""
    if "$" not in text:
        return text
    counters = dict.fromkeys(("process", "procid", "step", "row", "itemindex"), lambda: "0")
    return _at(Expander(context, definitions, counters=counters).expand(text, place), 0).strip()


def _at(column: Column[str], job: int) -> str:
    return column if isinstance(column, str) else column[job]
