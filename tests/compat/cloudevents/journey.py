"""The SDK publishes in structured and binary form. It has no batch form."""

import json
from collections.abc import Iterable
from datetime import datetime
from importlib.metadata import version
from typing import Any

from bus import Receiver, call, create_event_type, expect, post
from cloudevents.core.bindings import http  # type: ignore[import-not-found]
from cloudevents.core.v1.event import CloudEvent  # type: ignore[import-not-found]

FORMS = [http.to_structured_event, http.to_binary_event]
TIME = datetime.fromisoformat("2024-05-06T09:08:07.123456+02:00")
EID = "d765de34-09c0-4bbb-8b1e-7160a33a0791"


def payload(category: str, n: int) -> dict[str, object]:
    own: dict[str, object] = {"n": n, "note": "größer"}
    wrapped: dict[str, object] = {"data_op": "C", "data_type": "order", "data": own}
    return wrapped if category == "data" else own


def publish(category: str) -> list[Any]:
    events = []
    for n, form in enumerate(FORMS):
        attributes = {
            "id": f"order/{n}",
            "source": "https://shop.example/orders?region=eu",
            "type": "com.example.order.placed",
            "subject": 'Größe "5" 100%',
            "time": TIME,
            "dataschema": "urn:example:order",
            "datacontenttype": "application/json",
            "partitionkey": "customer 7",
            "tenant": "a,b",
            "rioniparenteids": EID,
            "rioniflowid": "checkout",
        }
        events.append(CloudEvent(attributes, payload(category, n)))
        message = form(events[-1])
        call(f"/event-types/{category}/events", message.headers, message.body)
    return events


def stream(event_type: str, count: int) -> list[Any]:
    query = f"event_format=cloudevents&batch_limit={count}&stream_limit={count}"
    cursors = {"x-nakadi-cursors": '[{"partition": "0", "offset": "BEGIN"}]'}
    batch = json.loads(call(f"/event-types/{event_type}/events?{query}", cursors))
    bodies = [json.dumps(event).encode() for event in batch["events"]]
    return [http.from_structured_event(http.HTTPMessage({}, body)) for body in bodies]


def expect_same(received: Iterable[Any], sent: list[Any]) -> None:
    for got, wanted in zip(sorted(received, key=CloudEvent.get_id), sent, strict=True):
        attributes = wanted.get_attributes()
        expect({name: got.get_extension(name) for name in attributes}, attributes)
        expect(got.get_data(), wanted.get_data())


for category in ["business", "data", "undefined"]:
    create_event_type(category, category)
    sent = publish(category)
    expect_same(stream(category, len(sent)), sent)
    for event_format, read in [
        ("cloudevents", http.from_structured_event),
        ("cloudevents_binary", http.from_binary_event),
    ]:
        receiver = Receiver(category, event_format)
        expect_same([read(http.HTTPMessage(*receiver.next())) for _ in sent], sent)

create_event_type("plain", "business")
metadata = {"eid": EID, "occurred_at": TIME.isoformat()}
post("/event-types/plain/events", [{"metadata": metadata, "n": 1}])
mapped = {"id": EID, "source": "/event-types/plain", "type": "plain", "time": TIME}
expect_same(stream("plain", 1), [CloudEvent(mapped, {"n": 1})])

print(
    f"CloudEvents SDK (Python)|{version('cloudevents')}|"
    "publish (structured, binary) in each category, read back from a stream and from "
    "webhooks (structured, binary), read a plain event"
)
