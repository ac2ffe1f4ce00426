"""A request's parameters, described once for both checking and the OpenAPI document."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import QueryParams

from jobyard.errors import InputError

Schema = dict[str, Any]

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


@dataclass(frozen=True)
class Fields:
    """JSON Schemas by name. The keywords understood are those that `_checked` reads."""

    schemas: dict[str, Schema] = field(default_factory=dict)
    required: tuple[str, ...] = ()

    def schema(self) -> Schema:
        required = {"required": list(self.required)} if self.required else {}
        return {"type": "object", "properties": self.schemas, "additionalProperties": False, **required}

    def from_body(self, body: bytes) -> dict[str, Any]:
        try:
            value = json.loads(body or b"{}", parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            raise InputError(f"the request's body is not JSON: {error}") from None
        checked: dict[str, Any] = _checked("the body", value, self.schema())
        return checked

    def from_query(self, query: QueryParams) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for name in query:
            schema = self.schemas.get(name, {"type": "string"})
            if schema["type"] == "array":
                parts = [part for text in query.getlist(name) for part in text.split(",") if part]
                values[name] = [_from_text(part, schema["items"]) for part in parts]
            elif query[name]:
                values[name] = _from_text(query[name], schema)
        checked: dict[str, Any] = _checked("the query", values, self.schema())
        return checked


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _from_text(text: str, schema: Schema) -> Any:
    if schema["type"] == "boolean":
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    is_integer = schema["type"] == "integer" and text.isascii() and text.isdigit() and len(text) < 19
    return int(text) if is_integer else text


def _checked(name: str, value: Any, schema: Schema) -> Any:
    """Returns the value with defaults filled in. Null is taken for a field that is left out."""
    if type(value) not in _TYPES[schema["type"]]:
        raise InputError(f"{name} must be of type {schema['type']}")
    if "enum" in schema and value not in schema["enum"]:
        raise InputError(f"{name} must be one of {', '.join(schema['enum'])}")
    if "minimum" in schema and not schema["minimum"] <= value <= schema["maximum"]:
        raise InputError(f"{name} must be from {schema['minimum']:,} to {schema['maximum']:,}")
    if "maxLength" in schema and len(value) > schema["maxLength"]:
        raise InputError(f"{name} may have at most {schema['maxLength']:,} characters")
    if "items" in schema:
        return [_checked(f"each item of {name}", item, schema["items"]) for item in value]
    if isinstance(each := schema.get("additionalProperties"), dict):
        return {key: _checked(f"each of {name}", item, each) for key, item in value.items()}
    if "properties" not in schema:
        return value
    known = schema["properties"]
    if unknown := value.keys() - known.keys():
        raise InputError(
            f"{name} has no field {min(unknown)[:80]!r}; its fields are {', '.join(known) or 'none'}"
        )
    if missing := [key for key in schema.get("required", ()) if value.get(key) is None]:
        raise InputError(f"{name} needs {missing[0]}")
    return {
        key: rule.get("default") if value.get(key) is None else _checked(key, value[key], rule)
        for key, rule in known.items()
    }
