"""Options that would otherwise have no effect, or a surprising one."""

import functools
from collections.abc import Mapping
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from ._retry import log


@functools.cache
def _adapter(declared: type, name: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(declared)[name])


def check_kinds(declared: type, given: Mapping[str, object]) -> None:
    """Checks the values against the annotations of `declared`. None stands for the default."""
    for name, value in given.items():
        if value == "":
            raise ValueError(f"{name} cannot be empty")
        if value is not None and name in declared.__annotations__:
            try:
                _adapter(declared, name).validate_python(value, strict=True)
            except ValidationError as error:
                kinds = " or ".join(
                    fault["msg"].removeprefix("Input should be ")
                    for fault in error.errors()
                )
                raise TypeError(f"{name} must be {kinds}") from None


def warn_of_unapplied(
    what: str, settings: Mapping[str, Any], stored: Mapping[str, Any]
) -> None:
    for name, value in settings.items():
        if not _has(stored.get(name), value):
            log.warning(
                "%s exists without the given %r, which is not applied: "
                "change it with `rioni apply`",
                what,
                name,
            )


def _has(stored: Any, given: Any) -> bool:
    """The bus adds defaults, and may reorder lists."""
    if isinstance(given, Mapping) and isinstance(stored, dict):
        return all(_has(stored.get(name), value) for name, value in given.items())
    if isinstance(given, list | tuple) and isinstance(stored, list):
        return all(any(_has(it, item) for it in stored) for item in given)
    return bool(stored == given)
