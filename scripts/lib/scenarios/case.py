"""One run of a scenario with one library: its event type, proxy and drivers."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from harness import HOST
from harness.client import Client
from harness.http_proxy import Proxy
from harness.node import Node
from harness.process import Environment, plain_environment

from . import expect_equal, wait
from .driver import Driver
from .issuer import Issuer

Event = dict[str, Any]
# The server that a library's scenarios share, the one that checks tokens, or one that the scenario may kill.
Server = Literal["shared", "guarded", "own"]

KEYS = 16
# Looser than the drivers' model, so that the log can hold an event that does not fit it.
SCHEMA = {
    "type": "object",
    "properties": {"key": {"type": "string"}, "number": {"minimum": 0}},
    "required": ["key", "number"],
}


@dataclass(frozen=True)
class Scenario:
    name: str
    run: Callable[["Case"], None]
    server: Server
    # The slow ones start first, so that the run does not end with a wait for them.
    is_slow: bool


SCENARIOS: list[Scenario] = []


def scenario(
    server: Server = "shared", *, is_slow: bool = False
) -> Callable[[Callable[["Case"], None]], None]:
    def add(run: Callable[["Case"], None]) -> None:
        SCENARIOS.append(Scenario(run.__name__.replace("_", "-"), run, server, is_slow))

    return add


def order(number: int, **fields: object) -> Event:
    return {"key": f"k{number % KEYS}", "number": number} | fields


def orders(numbers: Iterable[int], **fields: object) -> list[Event]:
    return [order(number, **fields) for number in numbers]


def expect_each_once(what: str, found: list[int], wanted: Iterable[int]) -> None:
    """Also in order for each key."""
    expect_equal(what, sorted(found), list(wanted))
    for key in range(KEYS):
        own = [number for number in found if number % KEYS == key]
        expect_equal(f"{what}, of the key k{key}", own, sorted(own))


class Case(ExitStack):
    def __init__(
        self, command: Sequence[str], node: Node, issuer: Issuer, logs: Path
    ) -> None:
        super().__init__()
        self.node, self.issuer = node, issuer
        self.name = f"order.{secrets.token_hex(6)}"
        self.path = f"/event-types/{self.name}"
        # The scenario's own requests go past the proxy.
        self.bus = Client(node.port, token=issuer.new_account().issue())
        self.proxy = Proxy(node.port)
        self.callback(self.proxy.close)
        self.drivers: list[Driver] = []
        self.settings: Environment = {"RIONI_URL": self.proxy.url}
        self._command, self._logs = command, logs

    def create(self, partitions: int = 1, **fields: object) -> None:
        usual = {
            "category": "business",
            "enrichment_strategies": ["metadata_enrichment"],
            "partition_strategy": "hash",
            "partition_key_fields": ["key"],
        }
        self.bus.create_event_type(self.name, SCHEMA, partitions, **usual | fields)

    def publish(self, events: Iterable[Event]) -> None:
        time = {"occurred_at": "2026-01-15T09:00:00Z"}
        filled = [{"metadata": {"eid": str(uuid4()), **time}} | e for e in events]
        self.bus.call("POST", f"{self.path}/events", filled)

    def backlog(self, events: Iterable[Event], partitions: int = 1) -> None:
        self.create(partitions)
        self.publish(events)

    def start(self, role: str, **config: object) -> Driver:
        env = plain_environment() | {"NO_PROXY": HOST, "no_proxy": HOST} | self.settings
        # Or each of some hundred Python drivers would compile all that it imports.
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        config |= {"role": role, "event_type": self.name}
        log = self._logs / f"{self.name}.{len(self.drivers)}"
        driver = Driver(self._command, config, env, log)
        self.callback(driver.kill)
        self.drivers.append(driver)
        return driver

    def consumer(self, **config: object) -> Driver:
        return self.start("consume", **{"group": "billing", "start": "begin"} | config)

    def worker(self, **config: object) -> Driver:
        return self.start("work", **{"group": "mail", "start": "begin"} | config)

    def produce(self, lines: Sequence[Event], **config: object) -> dict[int, str]:
        """Returns the errors by line."""
        producer = self.start("produce", **config)
        producer.send(lines)
        return errors_of(producer, len(lines))

    def expect_stored(self, numbers: Iterable[int]) -> None:
        found = [event["number"] for event in self.bus.read_events(self.name)]
        expect_each_once("events in the log", found, numbers)

    def stats(self, subscription: str) -> Any:
        items = self.bus.call("GET", f"{subscription}/stats")["items"]
        return next(item for item in items if item["event_type"] == self.name)

    def unconsumed(self, subscription: str) -> int | None:
        """None until the subscription's start is fixed."""
        partitions = self.stats(subscription)["partitions"]
        counts = [each.get("unconsumed_events") for each in partitions]
        return None if None in counts else sum(counts)

    def streams(self, subscription: str) -> set[str]:
        """Those that hold a partition."""
        partitions = self.stats(subscription)["partitions"]
        return {each["stream_id"] for each in partitions if each.get("stream_id")}

    def drain(self, driver: Driver) -> None:
        """Waits until the server has nothing left for the driver, and stops it."""
        subscription = driver.subscription()
        wait(
            "all events to be committed",
            lambda: driver.has_ended() or self.unconsumed(subscription) == 0,
            interval_s=0.4,
        )
        driver.stop()

    def parked(self, driver: Driver) -> list[tuple[object, str]]:
        """The number and the reason of each dead letter."""
        letters = self.bus.call("GET", f"{driver.subscription()}/dead-letters")["items"]
        return [(each["event"]["number"], each.get("reason", "")) for each in letters]


def errors_of(producer: Driver, line_count: int) -> dict[int, str]:
    """Closes the producer, and returns the errors by line."""
    producer.end()
    outcomes = sorted(producer.values("line"))
    expect_equal("lines with an outcome", outcomes, list(range(line_count)))
    return {line["line"]: line["error"] for line in producer.having("error")}
