"""The journey with pyNakadi. Its low-level stream and lag calls use wrong paths."""

import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from pyNakadi import client  # type: ignore[import-not-found]

NAME = "order.placed"
SCHEMA = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}
DEFINITION = {
    "name": NAME,
    "owning_application": "shop",
    "category": "business",
    "enrichment_strategies": ["metadata_enrichment"],
    "schema": {"type": "json_schema", "schema": json.dumps(SCHEMA)},
}

bus = client.NakadiClient("unused", os.environ["RIONI_URL"])
steps: list[str] = []


@contextmanager
def step(name: str) -> Iterator[None]:
    yield
    steps.append(name)


def expect(actual: object, wanted: object) -> None:
    if actual != wanted:
        raise AssertionError(f"wanted {wanted!r}, got {actual!r}")


def refusal(call: Callable[[], object]) -> int:
    try:
        call()
    except client.NakadiException as error:
        return int(error.code)
    raise AssertionError("the call was not refused")


def event(n: object) -> dict[str, object]:
    metadata = {"eid": str(uuid.uuid4()), "occurred_at": "2024-05-06T07:08:09Z"}
    return {"metadata": metadata, "n": n}


def subscribe(group: str) -> tuple[int, str]:
    status, subscription = bus.create_subscription_v2(
        {
            "owning_application": "billing",
            "event_types": [NAME],
            "consumer_group": group,
            "read_from": "begin",
        }
    )
    return status, subscription["id"]


def read_to_end(subscription: str, count: int) -> list[int]:
    """Commits each batch, until the server ends the stream."""
    stream = bus.get_subscription_events_stream(
        subscription, batch_limit=2, stream_limit=count, batch_flush_timeout=1
    )
    numbers: list[int] = []
    try:
        for line in stream:
            batch: dict[str, Any] = json.loads(line)
            if "events" in batch:
                numbers += [event["n"] for event in batch["events"]]
                cursors = [batch["cursor"]]
                bus.commit_subscription_cursors(subscription, stream.stream_id, cursors)
    except client.EndOfStreamException:
        stream.close()
    return numbers


with step("create"):
    bus.create_event_type(DEFINITION)
    expect([each["name"] for each in bus.get_event_types()].count(NAME), 1)
with step("update"):
    bus.update_event_type(NAME, DEFINITION | {"owning_application": "checkout"})
    expect(bus.get_event_type(NAME)["owning_application"], "checkout")
with step("publish"):
    bus.post_events(NAME, [event(n) for n in range(7)])
with step("refused publish"):
    expect(refusal(lambda: bus.post_events(NAME, [event(7), event("eight")])), 422)
    (partition,) = bus.get_event_type_partitions(NAME)
    expect(partition["newest_available_offset"], f"001-0001-{6:018}")
with step("subscribe"):
    status, billing = subscribe("first")
    expect((status, subscribe("first")), (201, (200, billing)))
with step("page subscriptions"):
    _, other = subscribe("second")
    page = bus.get_subscriptions(event_type=[NAME], limit=1)
    items = page["items"] + bus.get_next_subscriptions(page)["items"]
    expect(sorted(item["id"] for item in items), sorted([billing, other]))
with step("stream"):
    expect(read_to_end(billing, 4), [0, 1, 2, 3])
with step("commit"):
    (cursor,) = bus.get_subscription_cursors(billing)["items"]
    expect(cursor["offset"], f"001-0001-{3:018}")
with step("stats"):
    (stats,) = bus.get_subscription_stats(billing, show_time_lag=True)["items"]
    expect(stats["partitions"][0]["unconsumed_events"], 3)
with step("reconnect"):
    expect(read_to_end(billing, 3), [4, 5, 6])
with step("reset"):
    bus.reset_subscription_cursors(billing, [cursor | {"offset": "BEGIN"}])
    expect(read_to_end(billing, 7), list(range(7)))
with step("metrics"):
    metrics, prefix = bus.get_metrics(), "nakadi.eventtypes.order#placed.publishing"
    expect(metrics["meters"][f"{prefix}.events"]["count"], 7)
    expect(metrics["counters"][f"{prefix}.422"]["count"], 1)
with step("delete"):
    bus.delete_subscription(billing)
    bus.delete_subscription(other)
    bus.delete_event_type(NAME)
    expect(refusal(lambda: bus.get_subscription(billing)), 404)
    expect(refusal(lambda: bus.get_event_type(NAME)), 404)

print(f"pyNakadi|{version('pyNakadi')}|{', '.join(steps)}")
