"""Tenants that make much work, or hold a lock, each beside a bystander that commits."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from harness import HOST, CheckError, wait_until
from harness.client import encode, subscription
from harness.node import Node, fresh_node
from harness.raw_http import request, webhook_endpoint
from harness.storage import EMBEDDED, KAFKA, psql

from . import Finding
from .bystander import consumer, publish, run_with_bystander
from .client import LoadClient

WEBHOOKS = 2000
WEBHOOK_EVENTS = 20
LETTERS = 100_000
LATE_REJECTS = 800
MIN_REPLAYS_PER_SECOND = 2000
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


async def _until(holds: Callable[[], bool]) -> None:
    await asyncio.to_thread(wait_until, STEP_S, holds, 0.5)


def _consumers(node: Node, name: str) -> int:
    counters = node.call("GET", "/metrics")["counters"]
    return int(counters[f"nakadi.eventtypes.{name}.consumers"]["count"])


async def _webhooks(node: Node) -> list[Finding]:
    wanted = WEBHOOKS * WEBHOOK_EVENTS
    requests: Counter[bytes] = Counter()
    async with webhook_endpoint(
        "200 OK", lambda path, _: requests.update([path])
    ) as url:
        definitions = (
            subscription(
                "noise",
                consumer_group=f"g{n}",
                delivery={"mode": "webhook", "url": f"{url}/{n}"},
            )
            for n in range(WEBHOOKS)
        )
        await asyncio.to_thread(node.create_event_type, "noise")
        await asyncio.to_thread(
            node.call_all, [("POST", "/subscriptions", each) for each in definitions]
        )
        await _until(lambda: _consumers(node, "noise") >= WEBHOOKS)
        start = time.monotonic()
        await asyncio.to_thread(publish, node, "noise", WEBHOOK_EVENTS)
        await _until(lambda: sum(list(requests.values())) >= wanted)
        counts = list(requests.values())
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
    node.create_event_type(name)
    publish(node, name, events)
    delivery = {"mode": "queue", "max_open_events": 10_000, "lease_seconds": 600}
    return node.subscribe(name, consumer_group=name, delivery=delivery)


def _reject(node: Node, queue: str, count: int) -> float:
    """Returns how long it took."""
    start, left = time.monotonic(), count
    while left:
        if time.monotonic() > start + STEP_S:
            raise CheckError(f"{count - left:,} of {count:,} rejects in {STEP_S:.0f} s")
        body = {"max_events": min(left, 1000), "wait_seconds": 5}
        leases = node.call("POST", f"{queue}/receive", body)["items"]
        acks = [{"receipt": each["receipt"], "action": "reject"} for each in leases]
        results = node.call("POST", f"{queue}/acks", {"items": acks})["items"]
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
                f"(at least {MIN_REPLAYS_PER_SECOND:,})"
            ),
            replayed == total and rate >= MIN_REPLAYS_PER_SECOND,
        ),
    ]


async def _dead_letters(node: Node) -> list[Finding]:
    return await asyncio.to_thread(_park_and_replay, node)


async def _letter_loop(node: Node) -> list[Finding]:
    bodies: list[bytes] = []
    status = "500 Internal Server Error"
    async with webhook_endpoint(status, lambda _, body: bodies.append(body)) as url:
        delivery = {"mode": "webhook", "url": url, "max_attempts": 1}
        failing = subscription(
            "nakadi.dead.letter.queue", consumer_group="alerts", delivery=delivery
        )
        await asyncio.to_thread(node.call, "POST", "/subscriptions", failing)
        await asyncio.to_thread(lambda: _reject(node, _queue(node, "noise", 1), 1))
        await asyncio.sleep(LETTER_LOOP_S)
        announced = len(bodies)
    return [
        (
            (
                "one dead letter, and a failing webhook on nakadi.dead.letter.queue: "
                f"{announced:,} announced in {LETTER_LOOP_S:.0f} s (exactly 1)"
            ),
            announced == 1,
        )
    ]


@contextmanager
def _row_lock(node: Node, subscription_id: str) -> Iterator[None]:
    command, env = psql(node.settings["RIONI_DATABASE_URL"])
    lock = (
        f"BEGIN; SELECT id FROM subscriptions WHERE id = '{subscription_id}' FOR UPDATE"
    )
    with Popen(command, env=env, stdin=PIPE, stdout=PIPE, text=True) as session:
        assert session.stdin and session.stdout
        print(f"{lock};\n\\echo done", file=session.stdin, flush=True)
        if "done\n" not in session.stdout:
            raise CheckError(f"psql failed: {lock}")
        yield


async def _locked_row(node: Node) -> list[Finding]:
    client = LoadClient(node.port)
    with consumer(node, "noise", 2) as locked:
        update = request(f"PUT {locked.path}", encode(node.call("GET", locked.path)))
        await client.send(locked.commit(1))
        # A commit of an outdated cursor needs the lock, as an update does.
        waiters = [locked.commit(0)] * (LOCK_WAITERS - 4) + [update] * 4
        with _row_lock(node, locked.path.rpartition("/")[2]):
            sent = [asyncio.create_task(client.send(each)) for each in waiters]
            await asyncio.sleep(LOCK_S)
            waiting = sum(not each.done() for each in sent)
        served = sum(each.status in (200, 204) for each in await asyncio.gather(*sent))
    client.close()
    return [
        (
            (
                f"a subscription's row locked for {LOCK_S:.0f} s: {waiting} of its "
                f"{LOCK_WAITERS} requests wait, and {served} succeed in the end"
            ),
            waiting == served == LOCK_WAITERS,
        )
    ]


Neighbour = Callable[[Node], Coroutine[Any, Any, list[Finding]]]

# Each neighbour has the back ends that it applies to. SQLite has no row locks.
NEIGHBOURS: dict[str, tuple[Neighbour, list[str]]] = {
    "webhooks": (_webhooks, [EMBEDDED, KAFKA]),
    "dead-letters": (_dead_letters, [EMBEDDED, KAFKA]),
    "letter-loop": (_letter_loop, [EMBEDDED, KAFKA]),
    "locked-row": (_locked_row, [KAFKA]),
}


async def run(name: str, binary: Path, only: str | None) -> AsyncIterator[Finding]:
    neighbour, backends = NEIGHBOURS[name]
    for backend in backends:
        if only in (None, backend):
            with fresh_node(binary, backend, **SETTINGS) as node:
                findings = await run_with_bystander(node, neighbour(node))
            for text, met in findings:
                yield f"{backend}: {text}", met
