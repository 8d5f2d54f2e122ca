"""Fills the relayed event type, and counts and hashes a node's copy of it."""

import hashlib
import random
import uuid
from concurrent.futures import ThreadPoolExecutor

from harness import CheckError
from harness.client import Client, encode

PATH = "/event-types/orders"
PARTITIONS = 8
BATCH = 1000
EVENTS_MEMBER = b'"events":['
SCHEMA = {
    "required": ["number", "signature", "items"],
    "properties": {
        "number": {"type": "integer"},
        "signature": {"type": "string"},
        "items": {"type": "array", "items": {"type": "object", "required": ["sku"]}},
    },
}
ITEMS = encode(
    [{"sku": f"article-{n:04}", "name": "Größe M", "quantity": n} for n in range(9)]
).decode()


def _event(number: int, partitions: int) -> str:
    """About 1 KB as stored. The signature keeps it from compressing to nothing."""
    return (
        f'{{"metadata":{{"eid":"{uuid.uuid4()}","occurred_at":"2024-03-15T09:41:27Z",'
        f'"partition":"{number % partitions}"}},"number":{number},'
        f'"signature":"{random.randbytes(110).hex()}","items":{ITEMS}}}'
    )


def fill(node: Client, count: int, partitions: int = PARTITIONS) -> None:
    node.create_event_type(
        "orders",
        SCHEMA,
        partitions,
        category="business",
        enrichment_strategies=["metadata_enrichment"],
        partition_strategy="user_defined",
    )
    for first in range(0, count, BATCH):
        numbers = range(first, min(first + BATCH, count))
        events = ",".join(_event(number, partitions) for number in numbers)
        node.call("POST", f"{PATH}/events", f"[{events}]".encode())


def counts(node: Client) -> list[int]:
    """Returns each partition's number of events, or nothing before the event type exists."""
    if not any(each["name"] == "orders" for each in node.call("GET", "/event-types")):
        return []
    return node.event_counts("orders")


def digest(node: Client, partition: int, count: int) -> str:
    """Describes the partition's first `count` events."""
    if not count:
        return "no events"
    sha = hashlib.sha256()
    query = f"batch_limit={min(count, BATCH)}&stream_limit={count}"
    with node.stream(f"{PATH}/events?{query}", [partition]) as reply:
        read = 0
        for line in reply:
            # The framing is left out, since two nodes may split the batches differently.
            events = line.partition(EVENTS_MEMBER)[2].rpartition(b"]")[0]
            if events:
                sha.update(events + b",")
                read += events.count(b'"signature":')
    if read != count:
        raise CheckError(f"partition {partition} gave {read} events of {count}")
    return f"{count} events with the SHA-256 {sha.hexdigest()}"


def digests(node: Client) -> list[str]:
    """Returns a digest of each partition's events, byte for byte and in order."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda each: digest(node, *each), enumerate(counts(node))))
