"""The event type and events of `rioni bench`, for the loads that Python drives."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from harness import CheckError, say
from harness.client import Client, encode
from harness.node import Node

from .driver import Load, run_rioni
from .setup import Setup

SAMPLE_EVENTS = 200


@dataclass(frozen=True)
class Orders:
    template: dict[str, Any]
    events: list[dict[str, Any]]

    def definition(self, name: str, partitions: int, **fields: object) -> bytes:
        own = {"name": name, "partition_count": partitions}
        return encode(self.template | own | fields)

    def batch(self, number: int, size: int, **metadata: str) -> bytes:
        indexes = range(number * size, (number + 1) * size)
        events = (self.events[index % len(self.events)] for index in indexes)
        return encode([e | {"metadata": e["metadata"] | metadata} for e in events])

    @contextmanager
    def event_type(
        self, node: Node, name: str, partitions: int, **fields: object
    ) -> Iterator[None]:
        node.call("POST", "/event-types", self.definition(name, partitions, **fields))
        with deleting(node, [f"/event-types/{name}"]):
            yield


@contextmanager
def subscriptions(
    node: Client, event_type: str, count: int, **fields: object
) -> Iterator[list[str]]:
    """Yields the paths of `count` new subscriptions."""
    shared = {"owning_application": "bench", "event_types": [event_type]} | fields
    bodies = (shared | {"consumer_group": f"group-{n}"} for n in range(count))
    created = node.call_all([("POST", "/subscriptions", body) for body in bodies])
    paths = [f"/subscriptions/{subscription['id']}" for subscription in created]
    with deleting(node, paths):
        yield paths


@contextmanager
def deleting(node: Client, paths: list[str]) -> Iterator[None]:
    """Deletes the paths afterwards, since the broker may outlive the run."""
    try:
        yield
    finally:
        try:
            node.call_all([("DELETE", path, None) for path in paths])
        except (CheckError, OSError) as error:
            say(f"warning: cannot clean up: {error}")


def sample(setup: Setup) -> Orders:
    return _sample(setup.common)


@cache
def _sample(setup: Setup) -> Orders:
    """Reads back a short run, so that only `rioni bench` defines the schema and the events."""
    with setup.embedded_node() as node:
        run_rioni(setup, node, Load(SAMPLE_EVENTS), "--name=sample", "--keep")
        stored = node.call("GET", "/event-types/sample")
        listed = node.call("GET", "/event-types/sample/partitions")
        path = f"/event-types/sample/events?stream_limit={SAMPLE_EVENTS}"
        with node.stream(path, [each["partition"] for each in listed]) as lines:
            events = [e for line in lines for e in json.loads(line).get("events", [])]
        _require_enrichment_and_validation(node, events[0])
    for event in events:
        event["metadata"] = {k: event["metadata"][k] for k in ("eid", "occurred_at")}
    kept = ("owning_application", "category", "enrichment_strategies")
    schema = {key: stored["schema"][key] for key in ("type", "schema")}
    return Orders({key: stored[key] for key in kept} | {"schema": schema}, events)


def _require_enrichment_and_validation(node: Node, event: dict[str, Any]) -> None:
    """Without either, the figures would be too good."""
    if "received_at" not in event["metadata"]:
        raise CheckError("the benchmark's events are not enriched")
    sent = {key: event["metadata"][key] for key in ("eid", "occurred_at")}
    invalid = [event | {"metadata": sent, "currency": "euros"}]
    try:
        node.call("POST", "/event-types/sample/events", invalid)
    except CheckError as refusal:
        if "#/currency" in str(refusal):
            return
    raise CheckError("the benchmark's events are not validated")
