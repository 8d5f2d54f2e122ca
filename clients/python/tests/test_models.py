import dataclasses
import ipaddress
import re
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import pydantic as p
import pytest
from conftest import read_all
from pydantic import BaseModel, Field

import rioni

NAN, INF = float("nan"), float("inf")
BASE64 = {"ser_json_bytes": "base64", "val_json_bytes": "base64"}
Stamp = Annotated[datetime, p.PlainSerializer(lambda it: it.timestamp())]
Revealed = Annotated[
    p.SecretStr, p.PlainSerializer(lambda it: it.get_secret_value(), when_used="json")
]


def holding(kind, default=..., **config):
    return p.create_model("Holder", value=(kind, default), __config__=config)


def registered(bus, name, model):
    event_type = rioni.EventType(name, model)
    bus.register(event_type, owner="tests")
    return event_type


class Point(BaseModel, frozen=True):
    x: int


class Closed(BaseModel, extra="forbid"):
    @p.computed_field
    @property
    def double(self) -> int:
        return 2


@dataclasses.dataclass
class Hiding:
    hidden: Annotated[int, Field(exclude=True)]


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (holding(timedelta), [3605, 1.5, 400 * 86400, -5, 0]),
        (holding(time), [time(10, 0), time(10, 0, 0, 5, timezone.utc)]),
        (holding(datetime), ["2030-01-02T03:04:05", "2030-01-02T03:04:05+04:00"]),
        (holding(p.NaiveDatetime | None), ["2030-01-02T03:04:05", None]),
        (holding(p.AwareDatetime), ["0001-01-02T03:04:05.000001-23:59"]),
        (holding(date), [date.min, date.max]),
        (holding(datetime, ser_json_temporal="seconds"), ["2030-01-02T03:04:05Z"]),
        (holding(Stamp), ["2030-01-02T03:04:05Z"]),
        (holding(p.HttpUrl), ["https://ex.org/a?x[]=1&y=a|b", "http://ü.ge/é^"]),
        (holding(p.AnyUrl), ["mailto:a b@ex.org"]),
        (holding(p.PostgresDsn), ["postgres://a:1,b:2/c"]),
        (holding(p.EmailStr), ["jürgen@bücher.de"]),
        (holding(p.NameEmail), ["Jürgen <j@bücher.de>"]),
        (holding(Decimal), ["1E+2", "0.00000001", "-0"]),
        (holding(p.condecimal(max_digits=4, decimal_places=2)), ["1E+1", "10.50"]),
        (holding(dict[Decimal, int]), [{"1E+2": 1}]),
        (holding(Fraction), ["1/3"]),
        (holding(p.confloat(multiple_of=0.1)), [0.1 + 0.2]),
        (holding(float), [1e308, 5e-324]),
        (holding(ipaddress.IPv6Address), ["fe80::1%eth0", "::ffff:1.2.3.4"]),
        (holding(ipaddress.IPv4Address), ["0.0.0.0"]),
        (holding(p.IPvAnyNetwork | p.IPvAnyInterface), ["10.0.0.0/8", "::1/64"]),
        (holding(Path), ["a b/ü", ""]),
        (holding(p.conbytes(min_length=2)), ["é".encode()]),
        (holding(p.conbytes(max_length=2), **BASE64), [b"\xff\xfe"]),
        (holding(p.Base64Bytes), [b"//4="]),
        (holding(re.Pattern), [r"(?P<a>x)\Z(?#note)"]),
        (holding(p.constr(pattern=r"^\w+ \d$")), ["Müller ٣"]),
        (holding(p.constr(pattern=r"^a.b$")), ["a\rb", "a\u2028b"]),
        (holding(p.constr(pattern=re.compile("^a$", re.IGNORECASE))), ["A"]),
        (holding(Revealed), ["password"]),
        (holding(frozenset[Point]), [[{"x": 1}]]),
        (holding(int, Field(1, exclude=True)), [1]),
    ],
)
def test_what_a_model_writes_passes_its_schema_and_is_read_back(
    bus, name, model, values
):
    event_type = registered(bus, name, model)
    events = [model(value=it) for it in values]
    with bus.producer(event_type) as producer:
        for event in events:
            producer.send(event)
    assert [it.event for it in read_all(bus, event_type)] == events


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (p.AwareDatetime, "2030-01-02T03:04:05"),
        (date, "soon"),
        (p.constr(pattern="^[A-Z]{3}$"), "eur"),
        (timedelta, True),
    ],
)
def test_the_bus_still_checks_what_the_model_guarantees(bus, name, kind, value):
    registered(bus, name, holding(kind))
    with pytest.raises(rioni.PublishError, match="#/value"):
        bus.producer(name).publish({"value": value})


@pytest.mark.parametrize(
    ("kind", "value", "complaint"),
    [
        (float | None, INF, "Holder.value is inf"),
        (dict[str, Any], {"a": [NAN]}, r"Holder.value.a\[\] is nan"),
        (bytes, b"\xff", "not UTF-8: set ser_json_bytes"),
        (p.SecretStr, "password", "Holder.value is a secret"),
        (list[p.SecretBytes], [b"password"], "is a secret"),
        (p.Secret[int], 1, "is a secret"),
    ],
)
def test_a_value_that_would_be_lost_is_refused_at_send(
    bus, name, kind, value, complaint
):
    model = holding(kind)
    with pytest.raises(ValueError, match=complaint):
        bus.producer(rioni.EventType(name, model)).send(model(value=value))


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (Closed, "Closed writes computed fields"),
        (holding(list[Closed | None]), "Closed writes computed fields"),
        (holding(p.Json[dict]), "Holder.value is Json"),
        (holding(int, Field(exclude=True)), "Holder requires value"),
        (holding(dict[str, Hiding]), "Hiding requires hidden"),
        (holding(int, Field(0, validation_alias="v")), "writes value as 'value'"),
        (holding(holding(int, Field(0, serialization_alias="v"))), "value as 'v'"),
        (holding(bytes, ser_json_bytes="base64"), "set val_json_bytes"),
        (holding(timedelta, ser_json_temporal="milliseconds"), "read in seconds"),
    ],
)
def test_a_model_that_cannot_read_its_own_events_gets_no_subscription(
    bus, api, name, model, complaint
):
    event_type = registered(bus, name, model)
    for make in (bus.consumer, bus.worker):
        with pytest.raises(ValueError, match=complaint):
            make(event_type, owner="tests")
    assert api.get("/subscriptions", params={"event_type": name}).json()["items"] == []


def test_a_validation_alias_reads_what_another_model_wrote(bus, backlog):
    model = holding(int, Field(validation_alias="number"))
    messages = read_all(bus, rioni.EventType(backlog.name, model))
    assert [it.event.value for it in messages] == [0, 1, 2, 3, 4]
