"""Takes a producer and a consumer of docs/java-and-go.md through a deploy and its faults.

Usage: manual.py PRODUCER_COMMAND CONSUMER_COMMAND. Prints the steps that passed.
"""

import json
import os
import shlex
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from bus import expect, opener, post
from proxy import Exchange, Fault, Proxy

NAME = "order.placed"
# Below the default grace of 60 s, so a consumer that waits that out fails.
DEADLINE_SECONDS = 45
T = TypeVar("T")


class Program:
    """A process behind a proxy of its own. It prints the number of each order that it handles."""

    def __init__(self, command: list[str], faults: Iterable[Fault] = ()) -> None:
        self.proxy = Proxy(list(faults))
        self.process = subprocess.Popen(
            command,
            env=os.environ | {"RIONI_URL": self.proxy.url},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.handled: list[int] = []
        self.log: list[str] = []
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()
        programs.append(self)

    def read(self) -> None:
        for line in self.process.stdout or ():
            if line.strip().isdigit():
                self.handled.append(int(line))
            else:
                self.log.append(line)

    def wait(self) -> int:
        status = self.process.wait(DEADLINE_SECONDS)
        self.reader.join()
        return status

    def streams(self) -> list[Exchange]:
        return [each for each in self.proxy.exchanges if each.stream_id]

    def got(self, method: str, status: int) -> bool:
        return any(
            (e.method, e.status) == (method, status) for e in self.proxy.exchanges
        )


def until(what: str, find: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.01)
    return found


def send(method: str, path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(
        os.environ["RIONI_URL"] + path, data, headers, method=method
    )
    return opener.open(request, timeout=DEADLINE_SECONDS)


def partitions(subscription: str) -> Any:
    return json.load(send("GET", f"{subscription}/stats"))["items"][0]["partitions"]


def unconsumed(subscription: str) -> int:
    return sum(each["unconsumed_events"] for each in partitions(subscription))


def produce(numbers: Iterable[int], faults: Iterable[Fault] = ()) -> Program:
    producer = Program([*shlex.split(sys.argv[1]), *map(str, numbers)], faults)
    producer.wait()
    return producer


def start_consumer() -> Program:
    return Program(shlex.split(sys.argv[2]))


def publish_through_faults() -> None:
    refused = produce([1, -1])
    assert refused.wait() != 0, "an invalid order was reported as stored"
    expect([each.status for each in refused.proxy.exchanges], [422])
    assert "minimum" in "".join(refused.log), "the cause is not shown"

    producer = produce(range(1, 5001), ["503", "207", "lost reply"])
    expect(producer.wait(), 0)
    attempts = producer.proxy.exchanges
    expect([each.status for each in attempts], [0, 0, 200, 200])
    expect(len({(each.idempotency_key, each.body) for each in attempts}), 1)
    [partition] = json.load(send("GET", f"/event-types/{NAME}/partitions"))
    expect(int(partition["newest_available_offset"].split("-")[-1]), 4999)


def take_over(waiting: list[Program], after: str, since: float) -> Program:
    """Waits until one of the consumers is at work on the backlog."""
    consumer = until(
        "a takeover", lambda: next((c for c in waiting if c.handled), None)
    )
    print(
        f"The next event came {time.monotonic() - since:.2f} s after {after}",
        file=sys.stderr,
    )
    waiting.remove(consumer)
    until("some commits", lambda: len(consumer.handled) > 5)
    return consumer


def deploy(first: Program, waiting: list[Program], subscription: str) -> Program:
    since = time.monotonic()
    first.process.terminate()
    second = take_over(waiting, "SIGTERM", since)
    first.wait()
    assert first.got("DELETE", 204), "the stream was not deleted"
    handled = first.handled + second.handled
    expect(handled, list(range(1, len(handled) + 1)))

    since = time.monotonic()
    second.process.kill()
    third = take_over(waiting, "SIGKILL", since)
    second.wait()
    assert third.handled[0] - second.handled[-1] in (0, 1), (
        "events were skipped or not committed"
    )
    expect(partitions(subscription)[0]["stream_id"], third.streams()[0].stream_id)
    return third


def closing_line(consumer: Program, subscription: str) -> None:
    end = {"event_type": NAME, "partition": "0", "offset": "END"}
    send("PATCH", f"{subscription}/cursors", {"items": [end]})
    until("a new stream", lambda: len(consumer.streams()) == 2)
    expect(consumer.streams()[0].lines[-1]["info"]["ending"], "cursor_reset")
    expect(produce([9000]).wait(), 0)
    until("the next order", lambda: consumer.handled[-1] == 9000)
    until("its commit", lambda: unconsumed(subscription) == 0)


def failed_commit(consumer: Program, subscription: str) -> None:
    consumer.proxy.faults.append("503")
    expect(produce([9001]).wait(), 0)
    until("the order again", lambda: consumer.handled[-2:] == [9001, 9001])
    until("its commit", lambda: unconsumed(subscription) == 0)


def stop_idle(consumer: Program, subscription: str) -> None:
    consumer.process.terminate()
    consumer.wait()
    expect(partitions(subscription)[0]["state"], "unassigned")


def wait_for_partitions(subscription: str) -> Program:
    send("PUT", f"/event-types/{NAME}/partition-count", {"partition_count": 2})
    orders = list(range(1, 41))
    expect(produce(orders).wait(), 0)
    # It commits nothing, so neither partition can move.
    with send(
        "GET", f"{subscription}/events?max_uncommitted_events=100&commit_timeout=300"
    ) as holder:
        batches = (json.loads(line) for line in holder)
        held = (batch["cursor"]["partition"] for batch in batches if "events" in batch)
        expect({next(held) for _ in orders}, {"0", "1"})
        consumer = start_consumer()
        [stream] = until("a stream", consumer.streams)
        until("a keep-alive", lambda: stream.lines)
        expect([line for line in stream.lines if "events" in line], [])
        send("DELETE", f"{subscription}/streams/{holder.headers['x-nakadi-streamid']}")
    until("all orders", lambda: len(consumer.handled) >= len(orders))
    until("their commits", lambda: unconsumed(subscription) == 0)
    expect(sorted(consumer.handled), orders)
    expect(len(consumer.streams()), 1)
    expect(
        sum(e.path.endswith("/cursors") for e in consumer.proxy.exchanges), len(orders)
    )
    return consumer


def misfit(consumer: Program, subscription: str) -> None:
    """The schema allows this number, but the consumer's integer does not."""
    metadata = {
        "eid": "d765de34-09c0-4bbb-8b1e-7160a33a0791",
        "occurred_at": "2024-03-15T09:41:27Z",
    }
    post(f"/event-types/{NAME}/events", [{"metadata": metadata, "number": 1.5}])
    path = f"{subscription}/dead-letters"
    [letter] = until("a dead letter", lambda: json.load(send("GET", path))["items"])
    expect(letter["event"]["number"], 1.5)
    expect(unconsumed(subscription), 0)
    expect(len(consumer.streams()), 1)


def main() -> None:
    schema = {"properties": {"number": {"type": "number", "minimum": 1}}}
    definition = {
        "name": NAME,
        "owning_application": "shop",
        "category": "business",
        "partition_count": 1,
        "enrichment_strategies": ["metadata_enrichment"],
        "schema": {"type": "json_schema", "schema": json.dumps(schema)},
    }
    post("/event-types", definition)
    waiting = [start_consumer() for _ in range(3)]
    first = until("a stream", lambda: next((c for c in waiting if c.streams()), None))
    waiting.remove(first)
    until("two refusals", lambda: all(c.got("GET", 409) for c in waiting))
    subscription = first.streams()[0].path.split("/events")[0]

    publish_through_faults()
    until("some commits", lambda: len(first.handled) > 5)
    last = deploy(first, waiting, subscription)
    closing_line(last, subscription)
    failed_commit(last, subscription)
    stop_idle(last, subscription)
    consumer = wait_for_partitions(subscription)
    steps = "publish once through faults, leave at once, short grace, closing line"
    steps += ", failed commit, keep-alives while waiting"
    if "--rejects" in sys.argv:
        misfit(consumer, subscription)
        steps += ", reject"
    print(steps)


programs: list[Program] = []
try:
    main()
except BaseException:
    for program in programs:
        print(f"-- {program.process.pid}:", *program.log[-8:], file=sys.stderr)
    raise
finally:
    for program in programs:
        program.process.kill()
