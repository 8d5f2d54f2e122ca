"""Where a pydantic model's JSON, its schema and its reading would disagree."""

import contextlib
import json
import math
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic.json_schema import GenerateJsonSchema

Json = dict[str, Any]

# Pydantic writes values that these formats forbid, such as PT1.5S or a time without a zone.
_NARROW_FORMATS = ("duration", "email", "ipv6", "regex", "time", "uri")
# Unicode classes, flags and escapes that JSON Schema's patterns lack or read otherwise.
_FOREIGN_SYNTAX = re.compile(r"\\[AbBdDpPsSUwWzZ]|\\x\{|\(\?[^:=!]|\[:|&&")
_ESCAPE_CLASS_OR_DOT = re.compile(r"(\\.|\[(?:\\.|[^]])*\])|\.")


class WrittenSchema(GenerateJsonSchema):
    """Pydantic's schema, without the rules that the model's own output can break."""

    def generate_inner(self, schema: Any) -> Json:
        result = super().generate_inner(schema)
        kind = schema["type"]
        untrue = {
            "bytes": ["minLength", "maxLength"],  # They count bytes, not characters.
            "decimal": ["pattern"],  # It lacks 1E+2.
            "float": ["multipleOf"],  # Pydantic allows for rounding.
            "url": ["maxLength"],  # It applies before escaping.
        }.get(kind, [])
        is_naive = kind == "datetime" and schema.get("tz_constraint") != "aware"
        # On a field, a format is the author's own.
        if is_naive or (
            result.get("format") in _NARROW_FORMATS and "field" not in kind
        ):
            untrue.append("format")
        if kind == "str" and not _is_portable(schema):
            untrue.append("pattern")
        elif kind == "str" and "pattern" in result:
            # JSON Schema's dot also stops at a carriage return.
            result["pattern"] = _ESCAPE_CLASS_OR_DOT.sub(
                lambda it: it[1] or r"[^\n]", result["pattern"]
            )
        is_temporal = kind in ("date", "datetime", "time", "timedelta")
        unit = self._config.config_dict.get("ser_json_temporal", "iso8601")
        if is_temporal and unit != "iso8601" and "serialization" not in schema:
            return {"type": "number"}
        return {key: value for key, value in result.items() if key not in untrue}

    def ser_schema(self, schema: Any) -> Json | None:
        # Without a return type, pydantic takes a serializer to keep the field's type.
        module = getattr(schema.get("function"), "__module__", None) or ""
        is_users = schema["type"] == "function-plain" and "pydantic" not in module
        if is_users and "return_schema" not in schema:
            return {}
        return super().ser_schema(schema)


def _is_portable(text: Json) -> bool:
    pattern = text.get("pattern", "")
    is_changed_later = text.get("to_lower") or text.get("to_upper")
    return isinstance(pattern, str) and not (
        is_changed_later or _FOREIGN_SYNTAX.search(pattern)
    )


def write(model: type[BaseModel], event: BaseModel) -> Json:
    """With the model's own serializer, so that a subclass adds nothing that the schema lacks."""
    dump = model.__pydantic_serializer__.to_python
    try:
        written: Json = dump(event, mode="json", by_alias=True)
    except UnicodeDecodeError:
        raise ValueError(
            f"{model.__name__} has bytes that are not UTF-8: set ser_json_bytes and "
            "val_json_bytes to 'base64'"
        ) from None
    held = written
    with contextlib.suppress(TypeError):  # A set of models has no such form.
        held = dump(event, by_alias=True, warnings=False)
    _check_values(held, written, model.__name__)
    return written


def _check_values(held: object, written: object, path: str) -> None:
    if isinstance(held, dict) and isinstance(written, dict):
        for value, (name, text) in zip(held.values(), written.items(), strict=False):
            _check_values(value, text, f"{path}.{name}")
    elif isinstance(written, list):
        if isinstance(held, list | tuple | set | frozenset | deque):
            for value, text in zip(held, written, strict=False):
                _check_values(value, text, f"{path}[]")
    elif isinstance(held, float):
        if not math.isfinite(held) and (written is None or isinstance(written, float)):
            raise ValueError(f"{path} is {held}, which JSON has no number for")
    elif type(held) is not type(written):
        is_secret = isinstance(held, Secret | SecretStr | SecretBytes)
        if is_secret and written and written in (str(held), "**********"):
            raise ValueError(
                f"{path} is a secret, and only its mask would be published: use a "
                "plain type, a field_serializer that reveals it, or exclude=True"
            )


def check_readable(model: type[BaseModel], bus_schema: str) -> None:
    """Refuses a model whose own events would all be parked, or arrive changed."""
    for fault in _faults(
        model.__pydantic_core_schema__, model.__name__, {}, bus_schema
    ):
        raise ValueError(fault)


def _faults(node: Any, path: str, config: Json, bus_schema: str) -> Iterator[str]:
    """Walks pydantic's core schema, which has nested models, dataclasses and typed dicts."""
    if isinstance(node, list | tuple):
        for item in node:
            yield from _faults(item, path, config, bus_schema)
    if not isinstance(node, dict):
        return
    kind = node.get("type")
    if not isinstance(kind, str):  # The choices of a tagged union.
        yield from _faults(list(node.values()), path, config, bus_schema)
        return
    config = node.get("config", config)
    path = getattr(node.get("cls"), "__name__", path)
    extra = node.get("extra_behavior") or config.get("extra_fields_behavior")
    if kind == "function-before":  # A validator may take the computed fields out.
        config = config | {"extra_fields_behavior": "ignore"}
    if node.get("computed_fields") and extra == "forbid":
        yield (
            f"{path} writes computed fields, but extra='forbid' refuses to read them: "
            "use extra='ignore' or a plain property"
        )
    if "serialization" not in node:
        if kind == "json":
            yield f"{path} is Json, which is written parsed but read as text: use the type within"
        encoding = config.get("ser_json_bytes", "utf8")
        if kind == "bytes" and encoding != config.get("val_json_bytes", "utf8"):
            yield f"{path} is written as {encoding}: set val_json_bytes to the same"
        if kind == "timedelta" and config.get("ser_json_temporal") == "milliseconds":
            yield f"{path} is written in milliseconds, but read in seconds: drop ser_json_temporal"
    fields = node["fields"] if kind in ("model-fields", "typed-dict") else {}
    if kind == "dataclass-args":
        fields = {field["name"]: field for field in node["fields"]}
    for name, field in fields.items():
        if fault := _field_fault(name, field, config, bus_schema):
            yield f"{path} {fault}"
        if not field.get("serialization_exclude"):
            yield from _faults(field["schema"], f"{path}.{name}", config, bus_schema)
    for key in ("schema", "definitions", "choices", "items_schema", "values_schema"):
        yield from _faults(node.get(key), path, config, bus_schema)


def _field_fault(name: str, field: Json, config: Json, bus_schema: str) -> str | None:
    read = field.get("validation_alias", name)
    written = field.get("serialization_alias", name)
    is_required = field["schema"]["type"] != "default" and field.get("required", True)
    if is_required and (
        field.get("serialization_exclude") or field.get("serialization_exclude_if")
    ):
        return f"requires {name}, but excludes it when writing: give it a default"
    # With several choices or a path, the model's author has thought of it.
    if (
        field.get("serialization_exclude")
        or written == read
        or not isinstance(read, str)
    ):
        return None
    if written == name:
        by_name = config.get("validate_by_name") or config.get("populate_by_name")
        # A validation_alias alone is right for reading what another model wrote.
        if by_name or json.dumps(read) in bus_schema or f'"{name}"' not in bus_schema:
            return None
    return (
        f"writes {name} as {written!r}, but does not read it by that name: "
        "use Field(alias=...)"
    )
