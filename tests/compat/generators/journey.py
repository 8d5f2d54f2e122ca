"""Puts a valid order, and many that differ from it in one place, to a generator and to the bus."""

import copy
import json
import subprocess
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

from bus import call, expect, post
from pydantic import BaseModel, Field, ValidationError

MODES = ["none", "forward", "backward", "compatible"]
MODES += [f"{mode}_transitive" for mode in MODES[1:]]
ORDER = {
    "id": "0b7f6c1e-52a4-4d0c-9e3b-7a1d2c4f8e60",
    "at": "2024-04-11T12:06:31Z",
    "count": 1,
    "price": "12.50",
    "state": "open",
    "note": None,
    "pet": {"kind": "cat", "lives": 9},
    "point": [1.5, "north"],
    "tags": ["a"],
    "stock": {"x": 1},
    "free": {"any": [1]},
    "part": {"name": "a", "parts": [{"name": "b", "parts": []}]},
    "mail": "a@example.com",
}
VALUES: list[Any] = [
    None,
    True,
    0,
    -1,
    7,
    2.5,
    "",
    ".",
    "1",
    "paid",
    "dog",
    "long text",
    [],
    [1],
    {},
]
VALUES += [
    {"kind": "dog", "barks": True},
    "2024-04-11T12:06:31",
    "2024-02-30T12:06:31Z",
]
UNDECLARED = "undeclared"
# The differences that the manual lists: the generator, the place and the value.
LISTED = {
    ("pydantic", "/at", '"2024-04-11T12:06:31"'),
    ("pydantic", "/at", '"1"'),
}

Case = tuple[str, str, Any]


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    barks: bool


class Part(BaseModel):
    name: str
    parts: list["Part"]


class Order(BaseModel):
    id: UUID
    at: datetime
    count: Annotated[int, Field(gt=0)]
    price: Decimal
    state: Literal["open", "paid"]
    note: Annotated[str, Field(max_length=3)] | None = None
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    point: tuple[float, str]
    tags: Annotated[list[str], Field(min_length=1)]
    stock: dict[str, int]
    free: Any = None
    part: Part
    mail: str = ""


def variations(value: Any, place: str = "") -> Iterator[Case]:
    """Each place, what was done there, and the whole value after that."""
    if isinstance(value, dict):
        yield place, UNDECLARED, value | {UNDECLARED: 1}
    if not isinstance(value, dict | list):
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        here = f"{place}/{key}"
        replaced = [(here, json.dumps(other), other) for other in VALUES]
        for where, what, inner in [*replaced, *variations(value[key], here)]:
            changed = copy.copy(value)
            changed[key] = inner
            yield where, what, changed
        shorter = copy.copy(value)
        del shorter[key]
        yield here, "removed", shorter


def pydantic_accepts(event: Any) -> bool:
    try:
        Order.model_validate_json(json.dumps(event), strict=True)
    except ValidationError:
        return False
    return True


def ask(generator: str, events: list[Any]) -> tuple[Any, list[bool]]:
    if generator == "pydantic":
        return Order.model_json_schema(), [pydantic_accepts(it) for it in events]
    command = ["node", "models.mjs", generator]
    answer = json.loads(
        subprocess.check_output(command, input=json.dumps(events).encode())
    )
    return answer["schema"], answer["verdicts"]


def bus_accepts(name: str, event: Any) -> bool:
    try:
        call(
            f"/event-types/{name}/events?dry_run=true", {}, json.dumps([event]).encode()
        )
    except AssertionError as refusal:
        if ": 422 " not in str(refusal):
            raise
        return False
    return True


def is_closed_out(mode: str, place: str, what: str) -> bool:
    """The mode `compatible` refuses undeclared properties, except in maps and free values."""
    is_open = place.startswith(("/stock", "/free"))
    return mode.startswith("compatible") and what == UNDECLARED and not is_open


def main() -> None:
    cases = [("", "unchanged", ORDER), *variations(ORDER)]
    for generator in ["pydantic", "zod", "typebox"]:
        schema, verdicts = ask(generator, [event for _, _, event in cases])
        expect((verdicts[0], all(verdicts)), (True, False))
        for mode in MODES:
            name = f"{generator}.{mode}"
            definition = {
                "name": name,
                "owning_application": "shop",
                "category": "undefined",
                "compatibility_mode": mode,
                "schema": {"type": "json_schema", "schema": schema},
            }
            post("/event-types", definition)
            differences = {
                (generator, place, what)
                for (place, what, event), is_valid in zip(cases, verdicts, strict=True)
                if bus_accepts(name, event)
                != (is_valid and not is_closed_out(mode, place, what))
            }
            listed = {it for it in LISTED if it[0] == generator}
            expect((name, differences), (name, listed))
    print(
        f"{len(cases)} valid and invalid events each, in all {len(MODES)} modes, judged as the generator does but for the [listed differences](schemas.md#generated-schemas)"
    )


main()
