"""Tenants that make much work, or hold a lock, each beside a bystander that commits."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.node import HOST, Node, encode

from bench import BenchError

from .backends import EMBEDDED, KAFKA, Bus, fresh_bus, psql
from .bystander import (
    beside,
    consumer,
    create_event_type,
    publish,
    request,
    subscription,
)
from .client import Client
from .flood import Finding

WEBHOOKS = 2000
WEBHOOK_EVENTS = 20
LETTERS = 100_000
LATE_REJECTS = 800
LEAST_REPLAYS_PER_SECOND = 2000
LETTER_LOOP_S = 10.0
# Less than the ten seconds after which the locked subscription's own requests give up.
LOCK_S = 8.0
LOCK_WAITERS = 16
# A step that takes longer is cut off, and counts as missed.
STEP_S = 180.0
SETTINGS = {
    "RIONI_WEBHOOK_ALLOW_NETWORK": f"{HOST}/32",
    "RIONI_MAX_DEAD_LETTERS": str(LETTERS + LATE_REJECTS),
}


@dataclass
class Endpoint:
    url: str
    # By path.
    requests: Counter[bytes]


@asynccontextmanager
async def _endpoint(status: str) -> AsyncIterator[Endpoint]:
    requests: Counter[bytes] = Counter()
    writers = []

    async def answer(
        reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        writers.append(writer)
        with suppress(OSError, EOFError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.search(rb"content-length: (\d+)", head)
                await reader.readexactly(int(length[1]) if length else 0)
                requests[head.split()[1]] += 1
                writer.write(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n".encode())

    server = await asyncio.start_server(answer, HOST, 0, backlog=4096)
    try:
        yield Endpoint(f"http://{HOST}:{server.sockets[0].getsockname()[1]}", requests)
    finally:
        server.close()
        for writer in writers:
            writer.close()


async def _until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + STEP_S
    while not await asyncio.to_thread(holds) and time.monotonic() < deadline:
        await asyncio.sleep(0.5)


def _consumers(node: Node, name: str) -> int:
    counters = node.call("GET", "/metrics")["counters"]
    return int(counters[f"nakadi.eventtypes.{name}.consumers"]["count"])


async def _webhooks(bus: Bus) -> list[Finding]:
    node, wanted = bus.node, WEBHOOKS * WEBHOOK_EVENTS
    async with _endpoint("200 OK") as endpoint:
        definitions = (
            subscription(
                "noise",
                f"g{n}",
                delivery={"mode": "webhook", "url": f"{endpoint.url}/{n}"},
            )
            for n in range(WEBHOOKS)
        )
        await asyncio.to_thread(create_event_type, node, "noise")
        await asyncio.to_thread(
            node.call_all, [("POST", "/subscriptions", each) for each in definitions]
        )
        await _until(lambda: _consumers(node, "noise") >= WEBHOOKS)
        start = time.monotonic()
        await asyncio.to_thread(publish, node, "noise", WEBHOOK_EVENTS)
        await _until(lambda: sum(list(endpoint.requests.values())) >= wanted)
        counts = list(endpoint.requests.values())
    return [
        (
            (
                f"{WEBHOOKS:,} webhooks on one type, and {WEBHOOK_EVENTS} events: "
                f"{sum(counts):,} of {wanted:,} requests in {time.monotonic() - start:.0f} s"
            ),
            counts == [WEBHOOK_EVENTS] * WEBHOOKS,
        )
    ]


def _queue(node: Node, name: str, events: int) -> str:
    create_event_type(node, name)
    publish(node, name, events)
    delivery = {"mode": "queue", "max_open_events": 10_000, "lease_seconds": 600}
    made = node.call(
        "POST", "/subscriptions", subscription(name, name, delivery=delivery)
    )
    return f"/subscriptions/{made['id']}"


def _reject(node: Node, queue: str, count: int) -> float:
    """Returns how long it took."""
    start, left = time.monotonic(), count
    while left:
        if time.monotonic() > start + STEP_S:
            raise BenchError(f"{count - left:,} of {count:,} rejects in {STEP_S:.0f} s")
        wish = encode({"max_events": min(left, 1000), "wait_seconds": 5})
        leases = node.call("POST", f"{queue}/receive", wish)["items"]
        acks = [{"receipt": each["receipt"], "action": "reject"} for each in leases]
        results = node.call("POST", f"{queue}/acks", encode({"items": acks}))["items"]
        left -= sum(each["result"] == "done" for each in results)
    return time.monotonic() - start


def _park_and_replay(node: Node) -> list[Finding]:
    total = LETTERS + LATE_REJECTS
    queue = _queue(node, "noise", total)
    first, late = _reject(node, queue, LETTERS), _reject(node, queue, LATE_REJECTS)
    start = time.monotonic()
    replayed = node.call("POST", f"{queue}/dead-letters/replay")["replayed"]
    rate = replayed / (time.monotonic() - start)
    return [
        (
            f"{LETTERS:,} rejects in {first:.0f} s, then {LATE_REJECTS} more in {late:.2f} s",
            True,
        ),
        (
            (
                f"{replayed:,} of {total:,} dead letters replayed, {rate:,.0f} a second "
                f"(at least {LEAST_REPLAYS_PER_SECOND:,})"
            ),
            replayed == total and rate >= LEAST_REPLAYS_PER_SECOND,
        ),
    ]


async def _dead_letters(bus: Bus) -> list[Finding]:
    return await asyncio.to_thread(_park_and_replay, bus.node)


async def _letter_loop(bus: Bus) -> list[Finding]:
    node = bus.node
    async with _endpoint("500 Internal Server Error") as endpoint:
        delivery = {"mode": "webhook", "url": endpoint.url, "max_attempts": 1}
        failing = subscription("nakadi.dead.letter.queue", "alerts", delivery=delivery)
        await asyncio.to_thread(node.call, "POST", "/subscriptions", failing)
        await asyncio.to_thread(lambda: _reject(node, _queue(node, "noise", 1), 1))
        await asyncio.sleep(LETTER_LOOP_S)
        announced = endpoint.requests.total()
    return [
        (
            (
                "one dead letter, and a failing webhook on nakadi.dead.letter.queue: "
                f"{announced:,} announced in {LETTER_LOOP_S:.0f} s (exactly 1)"
            ),
            announced == 1,
        )
    ]


async def _locked_row(bus: Bus) -> list[Finding]:
    assert bus.database_url
    node, client = bus.node, Client(bus.node.port)
    with consumer(node, "noise", 2) as locked:
        path = f"/subscriptions/{locked.id}"
        update = request(f"PUT {path}", encode(node.call("GET", path)))
        await client.send(locked.commit(1))
        # A commit of an outdated cursor needs the lock, as an update does.
        waiters = [locked.commit(0)] * (LOCK_WAITERS - 4) + [update] * 4
        lock = (
            f"BEGIN; SELECT id FROM subscriptions WHERE id = '{locked.id}' FOR UPDATE"
        )
        with psql(bus.database_url, lock):
            sent = [asyncio.create_task(client.send(each)) for each in waiters]
            await asyncio.sleep(LOCK_S)
            waiting = sum(not each.done() for each in sent)
        served = sum(each.status in (200, 204) for each in await asyncio.gather(*sent))
    client.hang_up()
    return [
        (
            (
                f"a subscription's row locked for {LOCK_S:.0f} s: {waiting} of its "
                f"{LOCK_WAITERS} requests wait, and {served} succeed in the end"
            ),
            waiting == served == LOCK_WAITERS,
        )
    ]


Noise = Callable[[Bus], Coroutine[Any, Any, list[Finding]]]

# With the back ends that each applies to. SQLite has no row locks.
NOISES: dict[str, tuple[Noise, list[str]]] = {
    "webhooks": (_webhooks, [EMBEDDED, KAFKA]),
    "dead-letters": (_dead_letters, [EMBEDDED, KAFKA]),
    "letter-loop": (_letter_loop, [EMBEDDED, KAFKA]),
    "locked-row": (_locked_row, [KAFKA]),
}


async def run(name: str, binary: Path, only: str | None) -> AsyncIterator[Finding]:
    noise, backends = NOISES[name]
    for backend in backends:
        if only in (None, backend):
            with fresh_bus(binary, backend, SETTINGS) as bus:
                findings = await beside(bus.node, noise(bus))
            for text, met in findings:
                yield f"{backend}: {text}", met
