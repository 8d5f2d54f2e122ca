"""A model as an event type: its definition, and its events as JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any, Generic, Literal, TypeVar
from uuid import UUID

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from ._errors import RegistrationError, Reject
from ._models import WrittenSchema, write
from ._options import check_kinds

Json = dict[str, Any]
DataOp = Literal["C", "U", "D", "S"]
Key = str | int | UUID | Enum | date | Decimal
Model_co = TypeVar("Model_co", bound=BaseModel, covariant=True)


@dataclass(frozen=True)
class EventType(Generic[Model_co]):
    """A name, and the pydantic model of its events.

    Keys are paths in the model's JSON, such as `customer.id`. A `compaction_key` makes
    the type compacted, and chooses the partition too. `settings` are further fields of
    the definition. Like `partitions`, they apply only when the type is created.
    """

    name: str
    model: type[Model_co]
    _: KW_ONLY
    category: Literal["business", "data", "undefined"] = "business"
    partition_key: str | Sequence[str] = ()
    partitions: int = 1
    compaction_key: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.model, type) and issubclass(self.model, BaseModel)):
            raise TypeError(f"the model of {self.name} must be a pydantic model class")
        if self.category not in ("business", "data", "undefined"):
            raise ValueError("the category must be business, data or undefined")
        options = ("partition_key", "partitions", "compaction_key", "settings")
        check_kinds(EventType, {name: getattr(self, name) for name in options})
        if self.compaction_key and self.partition_key:
            raise ValueError(
                "a compaction_key chooses the partition: drop the partition_key"
            )
        fields = self.model.model_fields.items()
        names = {about.serialization_alias or name for name, about in fields}
        if self.category == "business" and "metadata" in names:
            raise ValueError(
                f"{self.model.__name__} has a field 'metadata', which the category "
                "business reserves: rename it, or use category='data'"
            )


def schema_of(event_type: EventType[Any]) -> Json:
    schema = event_type.model.model_json_schema(
        by_alias=True, mode="serialization", schema_generator=WrittenSchema
    )
    return {"type": "json_schema", "draft": "2020-12", "schema": schema}


def definition_of(event_type: EventType[Any], owner: str) -> Json:
    definition: Json = {
        "name": event_type.name,
        "owning_application": owner,
        "category": event_type.category,
        "partition_count": event_type.partitions,
        "schema": schema_of(event_type),
    }
    if event_type.category != "undefined":
        definition["enrichment_strategies"] = ["metadata_enrichment"]
    if key := event_type.partition_key:
        definition["partition_strategy"] = "hash"
        definition["partition_key_fields"] = (
            [key] if isinstance(key, str) else list(key)
        )
    if event_type.compaction_key:
        # murmur2 hashes the compaction key, so a tombstone finds the key's partition.
        definition["cleanup_policy"] = "compact"
        definition["partition_strategy"] = "hash"
        definition["partition_hash"] = "murmur2"
        definition["partition_key_fields"] = ["metadata.partition_compaction_key"]
    return definition | dict(event_type.settings)


def encode(event_type: EventType[Any], event: object, data_op: DataOp | None) -> Json:
    """The event in its category's envelope, with no metadata but the compaction key."""
    model = event_type.model
    if not isinstance(event, model):
        raise TypeError(
            f"{event_type.name} takes {model.__name__}, not {type(event).__name__}"
        )
    own = write(model, event)
    whole = own
    if event_type.category == "data":
        whole = {"data_op": data_op or "C", "data_type": event_type.name, "data": own}
    elif data_op:
        raise ValueError("only the category data has a data_op")
    if event_type.compaction_key:
        key = _key_at(event_type.compaction_key, own)
        whole["metadata"] = {"partition_compaction_key": key}
    return whole


def decode(event_type: EventType[Model_co], event: Json) -> Model_co:
    own: object = event
    if event_type.category == "data":
        own = event.get("data")
    elif event_type.category == "business":
        own = {name: value for name, value in event.items() if name != "metadata"}
    try:
        # From JSON text, or a strict model would refuse its own times and UUIDs.
        return event_type.model.model_validate_json(json.dumps(own))
    except ValidationError as error:
        # Without the values, since the reason goes to the logs.
        faults = "; ".join(
            f"{'.'.join(map(str, fault['loc'])) or 'the event'}: {fault['msg']}"
            for fault in error.errors()[:10]
        )
        name = event_type.model.__name__
        raise Reject(f"the event does not fit {name}: {faults}") from None


def check_category(event_type: EventType[Any], stored: Json) -> None:
    if stored["category"] != event_type.category:
        raise RegistrationError(
            f"{event_type.name} has the category {stored['category']}, not "
            f"{event_type.category}: give its EventType category={stored['category']!r}"
        )


def key_text(key: object) -> str:
    """The compaction key of an event whose field has this value."""
    written = to_jsonable_python(key) if isinstance(key, Key) else None
    if type(written) not in (str, int):
        raise TypeError(
            f"a compaction key is a string or an integer, not {type(key).__name__}"
        )
    if written == "":
        raise ValueError("a compaction key cannot be empty")
    return str(written)


def _key_at(path: str, value: Any) -> str:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    if type(value) not in (str, int) or value == "":
        raise ValueError(f"the compaction key {path} must be a string or an integer")
    return str(value)
