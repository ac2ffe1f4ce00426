"""The public surface, as a list of items with the facts that a program may rely on.

Run this file to add what is new to surface.txt. It refuses to record the loss of anything.
"""

import argparse
import ast
import importlib
import inspect
import sys
import tempfile
import typing
from pathlib import Path
from unittest import mock

import jobyard
import jobyard.api.app  # which registers the routes
from jobyard.api.openapi import document
from jobyard.cli import main
from jobyard.config import load_config
from jobyard.config.table import Table
from jobyard.model.attributes import KNOWN
from jobyard.model.events import TYPE_NUMBERS
from jobyard.model.job import HoldCode

RECORD = Path(__file__).with_name("surface.txt")
PRIVATE_ATTRIBUTES = {
    *("CheckpointLedger", "CheckpointRun", "LastCheckpointReport"),
    *("EngineContext", "EngineKind", "EngineTimeUsed", "EngineToken", "DAGMemberNode"),
}
_EVERY_SECTION = """
engines.slurm = {}
engines.pbs = {}
engines.htcondor = {}
sinks.syslog = { kind = "syslog" }
sinks.webhook = { kind = "webhook", url = "https://localhost/" }
sinks.command = { kind = "command", command = ["true"] }
sinks.amqp = { kind = "amqp", url = "amqps://localhost/", queue = "q" }
shared.users.root = {}
"""


def _alternatives(annotation):
    """So that a wider type only adds facts."""
    node = ast.parse(annotation, mode="eval").body if isinstance(annotation, str) else annotation
    if isinstance(node, ast.BinOp):
        return _alternatives(node.left) + _alternatives(node.right)
    return [ast.unparse(node)]


def _type_name(kind):
    """With no module, since every submodule is private."""
    if isinstance(kind, str):
        return kind
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return " | ".join(sorted({type(value).__name__ for value in arguments}))
    if origin in (typing.Union, type(int | None)):
        return " | ".join(map(_type_name, arguments))
    if origin:
        return f"{origin.__name__}[{', '.join(map(_type_name, arguments))}]"
    return "None" if kind in (None, type(None)) else getattr(kind, "__name__", str(kind))


def _function(name, function):
    signature = inspect.signature(function)
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    needed = [
        p for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    returns = [] if inspect.isclass(function) else [f"returns {_type_name(signature.return_annotation)}"]
    yield f"{name}()", [*returns, *(f"needs {each.name}" for each in needed)]
    for place, each in enumerate(parameters):
        facts = [f"at {place}"] * (each.kind < each.KEYWORD_ONLY)
        facts += ["by name"] * (each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY))
        facts += [f"default {each.default!r}"] * (each.default is not each.empty)
        facts += (f"takes {kind}" for kind in _alternatives(_type_name(each.annotation)))
        yield f"{name}({'*' * (each.kind is each.VAR_POSITIONAL)}{each.name})", facts


def _dictionaries_in(kind):
    if typing.is_typeddict(kind):
        yield kind
    for part in typing.get_type_hints(kind).values() if typing.is_typeddict(kind) else typing.get_args(kind):
        yield from _dictionaries_in(part)


def _python():
    for name in jobyard.__all__:
        value = getattr(jobyard, name)
        yield name, []
        for kind in _dictionaries_in(value):
            for key, hint in typing.get_type_hints(kind).items():
                always = ["always"] * (key in kind.__required_keys__)
                yield f"{kind.__name__}[{key}]", [f"is {_type_name(hint)}", *always]
        if inspect.isclass(value) and issubclass(value, Exception):
            yield name, [f"is a {base.__name__}" for base in value.__mro__[1:-3]]
            yield (
                name,
                [f"{each} {getattr(value, each)}" for each in ("exit_code", "kind") if hasattr(value, each)],
            )
        elif inspect.isclass(value) and not issubclass(value, dict):
            yield from _function(name, value)
            for member, item in inspect.getmembers(value):
                if not member.startswith("_"):
                    yield from (
                        _function(f"{name}.{member}", item) if callable(item) else [(f"{name}.{member}", [])]
                    )
        elif inspect.isfunction(value):
            yield from _function(name, value)


def _commands():
    for name in main.COMMANDS:
        yield name, []
        place = 0
        for action in main.load(name).parser(name)._actions:
            if action.help == argparse.SUPPRESS or action.dest == "help":
                continue
            counts = {None: "1", 0: "0", "?": "0 1", "+": "1 many"}.get(action.nargs, "0 1 many")
            facts = [f"takes {word}" for word in (*counts.split(), *(action.choices or ()))]
            place += not action.option_strings
            for spelling in action.option_strings or [f"argument {place}"]:
                yield f"{name} {spelling}", facts
                yield name, [f"needs {spelling}"] * (action.required and "0" not in counts)
    for module in ("submit", "submit_dag", "q", "actions", "history", "status", "wait", "version"):
        for name, tool in importlib.import_module(f"jobyard.compat.{module}").TOOLS.items():
            yield name, [f"takes {flag.usage.split()[0]}" for flag in tool._flags]


def _schema(name, schema, presence):
    """`presence` is "needs" in a request, which may come to need less, and "has" in a reply."""
    kinds = schema.get("type", [])
    facts = [f"is {schema['$ref'].rpartition('/')[2]}"] if "$ref" in schema else []
    facts += (f"is {kind}" for kind in ([kinds] if isinstance(kinds, str) else kinds))
    facts += (f"may be {value}" for value in schema.get("enum", ()))
    facts += [f"default {schema.get('default')!r}"] * ("default" in schema)
    yield name, [*facts, *(f"{presence} {key}" for key in schema.get("required", ()))]
    for key, part in schema.get("properties", {}).items():
        yield from _schema(f"{name}.{key}", part, presence)
    for part in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from _schema(name, part, presence)
    if schema.get("items"):
        yield from _schema(f"{name}[]", schema["items"], presence)


def _routes():
    api = document()
    for name, schema in api["components"]["schemas"].items():
        yield from _schema(name, schema, "has")
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            if operation["summary"].startswith("Private"):
                continue
            name, reply = f"{method.upper()} {path}", operation["responses"]["200"]
            yield name, [f"needs {each['name']}" for each in operation["parameters"] if each.get("required")]
            yield name, [f"sends {each}" for each in (*reply["content"], *reply.get("headers", ()))]
            for each in operation["parameters"]:
                if not each["schema"].get("description", "").startswith("Private"):
                    yield from _schema(f"{name} {each['name']}", each["schema"], "needs")
            for part, content, presence in (
                ("body", operation.get("requestBody"), "needs"),
                ("reply", reply, "has"),
            ):
                if form := (content or {}).get("content", {}).get("application/json"):
                    yield from _schema(f"{name} {part}", form["schema"], presence)


def _settings():
    with tempfile.NamedTemporaryFile("w") as file:
        print(_EVERY_SECTION, file=file, flush=True)
        with mock.patch.object(Table, "take", autospec=True, side_effect=Table.take) as take:
            load_config(file.name)
    for call in take.call_args_list:
        yield ".".join(call.args[0]._section) or "(top)", [f"takes {call.args[1]}"]


def current():
    parts = {
        "python": _python(),
        "command": _commands(),
        "http": _routes(),
        "config": _settings(),
        "ad": ((name, []) for name in KNOWN - PRIVATE_ATTRIBUTES),
        "hold": ((f"code {code.value}", []) for code in HoldCode),
        "event": ((name, [f"number {number}"]) for name, number in TYPE_NUMBERS.items()),
    }
    items = {}
    for part, found in parts.items():
        for name, facts in found:
            items.setdefault(f"{part} {name}", set()).update(facts)
    return items


def recorded():
    lines = (line.partition(": ") for line in RECORD.read_text().splitlines())
    return {name: set(facts.split("; ")) - {""} for name, _, facts in lines}


def breaks(old, new):
    """Every fact must stay, except that a caller may be asked for less, and never for more."""
    found = [f"{name} is gone" for name in old if name not in new]
    for name in old.keys() & new.keys():
        found += (
            f"{name} no longer: {fact}" for fact in old[name] - new[name] if not fact.startswith("needs ")
        )
        found += (f"{name} now {fact}" for fact in new[name] - old[name] if fact.startswith("needs "))
    return sorted(found)


if __name__ == "__main__":
    items = current()
    if problems := breaks(recorded(), items):
        sys.exit("\n".join(problems))
    lines = (
        f"{name}: {'; '.join(sorted(facts))}".removesuffix(": ") for name, facts in sorted(items.items())
    )
    RECORD.write_text("\n".join(lines) + "\n")
