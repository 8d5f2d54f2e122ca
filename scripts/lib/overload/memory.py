"""Checks the default memory budgets with input that expands inside the node."""

import asyncio
import gzip
import socket
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from harness import HOST, MIB, CheckError
from harness.client import Reply, encode, exchange
from harness.node import Node, serve
from harness.raw_http import head
from harness.storage import EMBEDDED, KAFKA, fresh_storage
from harness.usage import peak_resident_bytes, resident_bytes

from . import Finding, expanding
from .hogs import FROM_BEGIN

TOLERANCE = 1.5
TIMEOUT_S = 300.0
# Time for a node's background work, such as reading ahead.
SETTLE_S = 3.0
EVENTS = 8
EVENT_BYTES = 900_000
STREAMS = 25
BODIES = 40
LETTERS = 100
LISTINGS = 8
HEAVY_TYPES = 16
GZIP = {"Content-Encoding": "gzip"}
AVRO = {"Content-Type": "application/avro-binary"}
CLOUD_EVENTS = {"Content-Type": "application/cloudevents-batch+json"}


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes | None = None
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    title: str
    budget_mib: int
    # It runs on an earlier start of the node, so that its memory does not count.
    prepare: Callable[[Node], None]
    # Raises unless the node did the work, or refused it properly. Returns what happened.
    load: Callable[[Node], str]


def _send(node: Node, request: Request) -> Reply:
    method = "GET" if request.body is None else "POST"
    with node.connect(TIMEOUT_S) as connection:
        return exchange(connection, method, request.path, request.body, request.headers)


def _at_once(node: Node, requests: list[Request], allowed: set[int]) -> str:
    with ThreadPoolExecutor(len(requests)) as pool:
        statuses = Counter(pool.map(lambda each: _send(node, each).status, requests))
    if not statuses.keys() <= allowed:
        raise CheckError(f"expected only {sorted(allowed)}: {dict(statuses)}")
    return f"replies: {dict(sorted(statuses.items()))}"


def _settle_all(node: Node, queue: str, count: int, action: str) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    body = encode({"max_events": count, "wait_seconds": 5, "lease_seconds": 600})
    while count > 0:
        if time.monotonic() > deadline:
            raise CheckError(f"{count} events of the queue did not come")
        if items := node.call("POST", f"{queue}/receive", body)["items"]:
            acks = [{"receipt": item["receipt"], "action": action} for item in items]
            node.call("POST", f"{queue}/acks", {"items": acks})
            count -= len(items)


def _create_types(node: Node) -> None:
    node.create_event_type("orders", {"properties": {"n": {"type": "integer"}}})
    node.create_event_type("flags", expanding.FLAGS_SCHEMA, kind="avro_schema")


def _publish_flags(node: Node) -> None:
    _create_types(node)
    batch = expanding.avro_batch("flags", EVENTS, EVENT_BYTES)
    _at_once(node, [Request("/event-types/flags/events", batch, AVRO)], {200})


def _unread_streams(node: Node) -> str:
    plain = "GET /event-types/flags/events"
    kinds: list[Callable[[int], bytes]] = [
        lambda _: head(plain, FROM_BEGIN),
        lambda _: head(plain, FROM_BEGIN, "Accept: text/event-stream"),
        lambda _: head(f"{plain}?event_format=cloudevents", FROM_BEGIN),
        lambda _: head(f"{plain}?event_format=records", FROM_BEGIN),
        lambda n: head(f"GET {node.subscribe('flags', consumer_group=f'g{n}')}/events"),
    ]
    requests = [kinds[n % len(kinds)](n) for n in range(STREAMS)]
    with ExitStack() as stack:
        connections = []
        for request in requests:
            connection = socket.create_connection((HOST, node.port), timeout=TIMEOUT_S)
            connections.append(stack.enter_context(connection))
            connection.sendall(request)
        for connection in connections:
            start = b""
            while b'"events":[' not in start:
                if not (more := connection.recv(1024)):
                    raise CheckError(f"a stream ended after {start!r}")
                start += more
        time.sleep(SETTLE_S)
    return "each began its first batch"


def _queue(node: Node) -> str:
    queue = node.subscribe("flags", delivery={"mode": "queue"})
    time.sleep(SETTLE_S)
    _settle_all(node, queue, EVENTS, "accept")
    return "all were received and accepted"


def _compressed_bodies(node: Node) -> str:
    path, outcomes = "/event-types/orders/events", []
    # 100 MiB is above the limit on a batch. 60 MiB is within it, but is not a valid batch.
    for mib in (100, 60):
        for name, body in [
            ("gzip", gzip.compress(b" " * mib * MIB)),
            ("zstd", expanding.zstd_blanks(mib)),
        ]:
            request = Request(path, body, {"Content-Encoding": name})
            replies = _at_once(node, [request] * BODIES, {400, 413, 503})
            outcomes.append(f"{name} of {mib} MiB, {replies}")
    return "; ".join(outcomes)


def _tiny_records(node: Node) -> str:
    path = "/event-types/orders/replica"
    before = b'{"source":"a","partition":0,"records":['
    record = b'{"offset":"1"'
    bodies = [
        expanding.gzipped(before, record + b"}", 4_000_000, b"]}"),
        expanding.gzipped(
            before + record + b',"headers":[', b'["",""]', 8_000_000, b"]}]}"
        ),
        expanding.gzipped(before + record + b',"key":[', b"0", 30_000_000, b"]}]}"),
    ]
    return "; ".join(
        _at_once(node, [Request(path, each, GZIP)], {200, 400, 413, 422})
        for each in bodies
    )


def _tiny_events(node: Node) -> str:
    orders = "/event-types/orders/events"
    flags = "/event-types/flags/events?dry_run=true"
    cloud_event = b'{"specversion":"1.0","id":"1","source":"s","type":"t"}'
    refused = expanding.gzipped(b'[{"n":"bad"},', b"{}", 99_999, b"]")
    converted = expanding.gzipped(b"[", cloud_event, 100_001, b"]")
    keyed = gzip.compress(expanding.avro_batch("flags", 12_000, 1, keys=1000))
    return "; ".join(
        _at_once(node, [request] * count, allowed)
        for request, count, allowed in [
            (Request(orders, refused, GZIP), 12, {422, 503}),
            (Request(orders, converted, GZIP | CLOUD_EVENTS), 6, {413, 503}),
            (Request(flags, keyed, GZIP | AVRO), 2, {200}),
        ]
    )


def _park_letters(node: Node) -> None:
    _create_types(node)
    batch = encode([{"filling": "x" * EVENT_BYTES}] * 10)
    for _ in range(LETTERS // 10):
        node.call("POST", "/event-types/orders/events", batch)
    queue = node.subscribe("orders", delivery={"mode": "queue"})
    _settle_all(node, queue, LETTERS, "reject")


def _listings(node: Node) -> str:
    (queue,) = node.call("GET", "/subscriptions")["items"]
    request = Request(f"/subscriptions/{queue['id']}/dead-letters?limit={LETTERS}")

    def listed(_: int) -> int:
        reply = _send(node, request)
        return len(reply.json()["items"]) if reply.status == 200 else reply.status

    with ThreadPoolExecutor(LISTINGS) as pool:
        counts = list(pool.map(listed, range(LISTINGS)))
    if counts != [LETTERS] * LISTINGS:
        raise CheckError(f"expected {LETTERS} letters in each listing: {counts}")
    return "each listed them all"


def _create_heavy_types(node: Node) -> None:
    for n in range(HEAVY_TYPES):
        node.create_event_type(f"heavy-{n}", expanding.heavy_schema())


def _compile_schemas(node: Node) -> str:
    records = [{"offset": "1", "value": "{}"}]
    shipment = encode({"source": "a", "partition": 0, "records": records})
    for n in range(HEAVY_TYPES):
        node.call("POST", f"/event-types/heavy-{n}/events", b"[{}]")
        node.call("POST", f"/event-types/heavy-{n}/replica", shipment)
    return "each took an event and a copy"


# The budgets are those of docs/operations.md.
ROWS = {
    "streams": Row(
        f"{STREAMS} unread streams over Avro events that expand",
        256,
        _publish_flags,
        _unread_streams,
    ),
    "queue": Row(f"one queue over {EVENTS} such events", 16, _publish_flags, _queue),
    "bodies": Row(
        f"{BODIES} compressed bodies at once", 256, _create_types, _compressed_bodies
    ),
    "replica": Row(
        "a replica request of millions of tiny parts", 256, _create_types, _tiny_records
    ),
    "events": Row("many batches of tiny events", 256, _create_types, _tiny_events),
    "listings": Row(
        f"{LISTINGS} listings of {LETTERS} large dead letters",
        64,
        _park_letters,
        _listings,
    ),
    "schemas": Row(
        f"{HEAVY_TYPES} heavy schemas, for events and for copies",
        896,
        _create_heavy_types,
        _compile_schemas,
    ),
}


def _measure(row: Row, binary: Path, backend: str) -> Finding:
    with fresh_storage(backend) as settings:
        with serve(binary, settings) as node:
            row.prepare(node)
        with serve(binary, settings) as node:
            time.sleep(SETTLE_S)
            at_rest = resident_bytes(node.pid) / MIB
            outcome = row.load(node)
            grown = peak_resident_bytes(node.pid) / MIB - at_rest
    limit = TOLERANCE * row.budget_mib
    figures = f"{grown:,.0f} MiB above {at_rest:.0f} at rest (at most {limit:,.0f})"
    return f"{backend}, {row.title}: {figures}; {outcome}", grown <= limit


async def run(
    binary: Path, backend: str | None, rows: list[str] | None
) -> AsyncIterator[Finding]:
    for name in rows or ROWS:
        for each in [backend] if backend else [EMBEDDED, KAFKA]:
            try:
                yield await asyncio.to_thread(_measure, ROWS[name], binary, each)
            except CheckError as error:
                yield f"{each}, {ROWS[name].title}: {error}", False
