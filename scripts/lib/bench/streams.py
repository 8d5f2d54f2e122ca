"""What an open stream costs a node: memory, threads and database connections."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import dataclass
from urllib.parse import urlsplit

from harness import MIB, say
from harness.client import encode
from harness.node import Node
from harness.storage import sql
from harness.usage import resident_bytes, threads

from .consumers import Consumers
from .figures import Row, figure
from .orders import sample, subscriptions
from .setup import Setup

NAME = "watched"
PATH = f"/event-types/{NAME}/events"
BATCH = 10
MAX_KIB = 64
# Two pools fill on demand, whatever the number of streams: --database-connections, and the
# threads that ask Kafka for offsets while streams open.
POOLED_CONNECTIONS, POOLED_THREADS = 10, 32


@dataclass(frozen=True)
class Usage:
    streams: int
    resident_bytes: int
    threads: int
    connections: int


def _database_connections(node: Node) -> int:
    name = urlsplit(node.settings["RIONI_DATABASE_URL"]).path[1:]
    condition = f"datname = '{name}' AND backend_type = 'client backend'"
    return int(sql(f"SELECT count(*) FROM pg_stat_activity WHERE {condition}"))


async def _measure_usage(
    setup: Setup,
    node: Node,
    consumers: Consumers,
    requests: list[tuple[str, bytes]],
    batches: list[bytes],
) -> list[Usage]:
    """Measures the node with a few streams and with all, once each stream has had a batch."""
    few = setup.sizes.few_streams
    seen = []
    async with aclosing(consumers):
        for more in (requests[:few], requests[few:]):
            started = time.monotonic()
            await consumers.open(more)
            say(f"  opened {len(more):,} in {time.monotonic() - started:.1f}s")
            await asyncio.to_thread(node.call_all, [("POST", PATH, b) for b in batches])
            await consumers.receive(BATCH)
            seen.append(
                Usage(
                    len(consumers.counts),
                    resident_bytes(node.pid),
                    threads(node.pid),
                    _database_connections(node),
                )
            )
    return seen


def _row(name: str, kind: str, few: Usage, many: Usage) -> Row:
    grown = many.resident_bytes - few.resident_bytes
    each = grown / (many.streams - few.streams) / 1024
    is_flat = (
        many.threads <= few.threads + POOLED_THREADS
        and many.connections <= POOLED_CONNECTIONS
    )
    parts = {
        f"{what} at {usage.streams:,} streams": figure([value], unit)
        for usage in (few, many)
        for what, value, unit in (
            ("memory", usage.resident_bytes / MIB, "MiB"),
            ("threads", usage.threads, ""),
            ("database connections", usage.connections, ""),
        )
    }
    return Row(
        name,
        f"{many.streams:,} open streams on one node, {kind}",
        f"at most {MAX_KIB} KiB each; threads and database connections do not grow with them",
        each,
        "KiB each",
        each <= MAX_KIB and is_flat,
        {},
        parts,
        f"One run. From {few.streams:,} streams, threads went from {few.threads} to "
        f"{many.threads} and connections from {few.connections} to {many.connections}.",
    )


def _low_level(setup: Setup, name: str, kind: str, *, gzip: bool) -> Row:
    say(f"  {kind}")
    orders = sample(setup)
    requests = [(f"{PATH}?batch_limit={BATCH}", b"")] * setup.sizes.many_streams
    with setup.kafka_node() as node, orders.event_type(node, NAME, 1):
        consumers = Consumers(node, gzip=gzip)
        batches = [orders.batch(0, BATCH)]
        seen = asyncio.run(_measure_usage(setup, node, consumers, requests, batches))
    return _row(name, kind, *seen)


def low_level(setup: Setup) -> list[Row]:
    return [
        _low_level(setup, "streams-plain", "without gzip", gzip=False),
        _low_level(setup, "streams-gzip", "with gzip", gzip=True),
    ]


def subscribed(setup: Setup) -> list[Row]:
    """Each stream claims one partition, and never commits the batch that it gets."""
    orders = sample(setup)
    partitions = 4
    count = setup.sizes.many_streams // partitions
    parameters = {"batch_limit": BATCH, "commit_timeout": 3600}
    claims = [
        encode(parameters | {"partitions": [{"event_type": NAME, "partition": str(n)}]})
        for n in range(partitions)
    ]
    batches = [orders.batch(n, BATCH, partition=str(n)) for n in range(partitions)]
    with (
        setup.kafka_node() as node,
        orders.event_type(node, NAME, partitions, partition_strategy="user_defined"),
        subscriptions(node, NAME, count) as paths,
    ):
        requests = [(f"{path}/events", claim) for path in paths for claim in claims]
        seen = asyncio.run(
            _measure_usage(setup, node, Consumers(node), requests, batches)
        )
    return [_row("subscription-streams", f"of {count:,} subscriptions", *seen)]
