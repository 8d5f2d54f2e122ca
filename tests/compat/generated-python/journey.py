"""The journey of a generated Python client. Prints the steps that passed."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

import rioni_client as rioni  # type: ignore[import-not-found]

NAME = "order.placed"

client = rioni.ApiClient(rioni.Configuration(host=os.environ["RIONI_URL"]))
event_types = rioni.EventTypesApi(client)
events = rioni.EventsApi(client)
subscriptions = rioni.SubscriptionsApi(client)
steps: list[str] = []


def passed(step: str, found: object, expected: object) -> None:
    assert found == expected, f"{step}: expected {expected}, found {found}"
    steps.append(step)


def batches(response: Any) -> Iterator[Any]:
    for line in response:
        batch = rioni.SubscriptionBatch.from_json(line)
        if batch.events:
            yield batch


def consume(subscription_id: str, count: int) -> list[int]:
    """Reads and commits events on a stream of its own, and returns their totals."""
    response = subscriptions.stream_subscription_without_preload_content(
        subscription_id, stream_limit=count
    )
    assert response.status == 200, response.data
    stream_id = response.headers["X-Nakadi-StreamId"]
    totals = []
    for batch in islice(batches(response), count):
        totals += [event["total"] for event in batch.events]
        cursors = rioni.SubscriptionCursors(items=[batch.cursor])
        subscriptions.commit_cursors(subscription_id, stream_id, cursors)
    # The server has freed the partition once it ends the stream.
    response.drain_conn()
    return totals


definition = rioni.EventTypeInput(
    name=NAME,
    owning_application="shop",
    category=rioni.Category.UNDEFINED,
    partition_count=1,
    schema=rioni.SchemaInput(
        type=rioni.SchemaType.JSON_SCHEMA,
        schema={"properties": {"total": {"type": "number"}}},
    ),
)
event_types.create_event_type(definition)
passed("create", event_types.get_event_type(NAME).category, rioni.Category.UNDEFINED)

definition.owning_application = "store"
event_types.update_event_type(NAME, definition)
passed("update", event_types.get_event_type(NAME).owning_application, "store")

reply = events.publish_events_with_http_info(NAME, [{"total": n} for n in (1, 2, 3)])
passed("publish", reply.status_code, 200)

try:
    events.publish_events(NAME, [{"total": "many"}])
    raise AssertionError("an invalid event was accepted")
except rioni.ApiException as refusal:
    found = (refusal.status, refusal.data[0].publishing_status)
    passed("refused publish", found, (422, rioni.PublishingStatus.FAILED))

subscription = subscriptions.create_subscription(
    rioni.SubscriptionInput(
        owning_application="billing", event_types=[NAME], read_from="begin"
    )
)
passed("subscribe", subscription.event_types, [NAME])
key = str(subscription.id)

passed("stream", consume(key, 2), [1, 2])
stats = subscriptions.get_subscription_stats(key)
passed("commit", stats.items[0].partitions[0].unconsumed_events, 1)
passed("reconnect", consume(key, 1), [3])

subscriptions.delete_subscription(key)
event_types.delete_event_type(NAME)
passed("delete", [t for t in event_types.list_event_types() if t.name == NAME], [])
print(", ".join(steps))
