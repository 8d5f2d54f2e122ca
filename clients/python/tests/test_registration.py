import enum
import uuid
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest
from conftest import DEADLINE, Order, in_thread, read_all
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

import rioni


class Colour(enum.Enum):
    RED = "red"


class Card(BaseModel):
    kind: Literal["card"] = "card"
    digits: str = Field(pattern=r"^\d{4}$")


class Cash(BaseModel):
    kind: Literal["cash"] = "cash"


class Rich(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="forbid", alias_generator=to_camel, populate_by_name=True
    )
    order_id: uuid.UUID
    placed_at: datetime
    due_on: date
    takes: timedelta
    total: Decimal
    colour: Colour
    place: tuple[float, float]
    counts: dict[int, int]
    payment: Annotated[Card | Cash, Field(discriminator="kind")]
    note: str | None = None


RICH = Rich(
    order_id=uuid.uuid4(),
    placed_at=datetime.now(timezone.utc),
    due_on=date(2030, 1, 2),
    takes=timedelta(hours=1),
    total=Decimal("19.90"),
    colour=Colour.RED,
    place=(1.5, 2.0),
    counts={1: 2**63},
    payment=Card(digits="1234"),
    note="a line\u2028separator, \x85, \n and 🙂",
)


class Tree(BaseModel):
    key: str
    children: list["Tree"] = []


class Line(BaseModel):
    key: str
    count: int

    @pydantic.computed_field
    @property
    def double(self) -> int:
        return 2 * self.count


class Labelled(BaseModel):
    metadata: dict[str, str]


class Newer(Order):
    note: str = ""


def versions(api, name):
    return [
        it["version"] for it in api.get(f"/event-types/{name}/schemas").json()["items"]
    ]


@pytest.mark.parametrize("category", ["business", "data", "undefined"])
@pytest.mark.parametrize(
    ("event", "key"),
    [
        (RICH, "orderId"),
        (Tree(key="a", children=[Tree(key="b")]), "key"),
        (Line(key="a", count=2), "key"),
    ],
)
def test_the_handler_gets_what_was_sent(bus, name, category, event, key):
    event_type = rioni.EventType(
        name, type(event), category=category, partition_key=key, partitions=2
    )
    bus.register(event_type, owner="tests")
    bus.producer(event_type).publish(event)
    (message,) = read_all(bus, event_type)
    assert (message.event, message.event_type) == (event, name)
    assert ("eid" in message.metadata) == (category != "undefined")


def test_the_category_data_has_its_envelope(bus, name):
    labelled = rioni.EventType(
        name, Labelled, category="data", compaction_key="metadata.id", partitions=3
    )
    bus.register(labelled, owner="tests")
    with bus.producer(labelled) as producer:
        producer.send(Labelled(metadata={"id": "7"}), data_op="U")
        producer.delete(7)
    tombstones = []
    (typed,) = read_all(bus, labelled, on_tombstone=tombstones.append)
    assert (typed.event.metadata, typed.data_op) == ({"id": "7"}, "U")
    assert [(it.key, it.partition) for it in tombstones] == [("7", typed.partition)]
    (plain,) = read_all(bus, name)
    assert (plain.event["data"], plain.event["data_type"]) == (
        {"metadata": {"id": "7"}},
        name,
    )


def test_replicas_of_two_releases_register_in_any_order(bus, api, name):
    def register_at_once(*models):
        runs = [
            in_thread(bus.register, rioni.EventType(name, it), owner="tests")
            for it in models
        ]
        for run in runs:
            run.result(DEADLINE)

    register_at_once(*[Order] * 6)
    stored = api.get(f"/event-types/{name}").json() | {"labels": {"team": "shop"}}
    api.put(f"/event-types/{name}", json=stored).raise_for_status()
    register_at_once(*[Newer, Order] * 3)
    register_at_once(Order)
    assert versions(api, name) == ["1.1.0", "1.0.0"]
    assert api.get(f"/event-types/{name}").json()["labels"] == {"team": "shop"}


def test_a_refused_change_says_what_is_wrong(bus, api, orders):
    broken = pydantic.create_model("Broken", key=(str, "k"), number=(str, ...))
    with pytest.raises(
        rioni.RegistrationError, match="#/number: the type changed"
    ) as refusal:
        bus.register(rioni.EventType(orders.name, broken), owner="tests")
    assert refusal.value.status == 422
    with pytest.raises(rioni.RegistrationError, match="category business, not data"):
        bus.register(
            rioni.EventType(orders.name, Order, category="data"), owner="tests"
        )
    assert versions(api, orders.name) == ["1.0.0"]


def test_a_model_that_cannot_read_what_it_writes_is_refused(bus, name):
    class Lopsided(BaseModel):
        order_id: str = Field("", serialization_alias="orderId")

    event_type = rioni.EventType(name, Lopsided)
    bus.register(event_type, owner="tests")
    bus.producer(event_type).publish(Lopsided(order_id="A-1"))
    with pytest.raises(
        ValueError, match="writes order_id as 'orderId', but does not read"
    ):
        bus.consumer(event_type, owner="tests")


@pytest.mark.parametrize(
    ("model", "options", "complaint"),
    [
        (dict, {}, "pydantic model"),
        (Labelled, {}, "reserves"),
        (Order, {"category": "other"}, "must be business"),
        (
            Order,
            {"compaction_key": "key", "partition_key": "number"},
            "drop the partition_key",
        ),
    ],
)
def test_a_wrong_event_type_is_refused_at_once(model, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        rioni.EventType("a", model, **options)
