"""The bytes that a node fetches from Kafka for many streams on one partition, and for one."""

import asyncio
from contextlib import aclosing
from functools import partial
from urllib.parse import urlsplit

from harness import CheckError
from harness.node import Node, serve
from harness.usage import received_bytes

from .consumers import Consumers
from .figures import Row, alternate, figure, ratio
from .orders import sample
from .setup import Setup
from .sizes import RATE

BATCH = 10
PATH = "/event-types/tailed/events"


async def _fetched(
    writer: Node, reader: Node, streams: int, batches: list[bytes]
) -> float:
    """Counts from before the streams open. The reader publishes nothing, so it only fetches."""
    database_port = urlsplit(reader.settings["RIONI_DATABASE_URL"]).port or 5432
    sockets = partial(received_bytes, reader.pid, {reader.port, database_port})
    events = len(batches) * BATCH
    before = sockets()
    async with aclosing(Consumers(reader)) as consumers:
        await consumers.open([(f"{PATH}?batch_limit={BATCH}", b"")] * streams)
        latest = before | sockets()
        for number, batch in enumerate(batches, 1):
            await asyncio.gather(
                asyncio.to_thread(writer.call, "POST", PATH, batch),
                asyncio.sleep(BATCH / RATE),
            )
            # A closed socket's count is lost, so the counts are sampled along the way.
            if number % 50 == 0:
                latest |= await asyncio.to_thread(sockets)
        await consumers.receive(events)
        latest |= sockets()
        if set(consumers.counts) != {events}:
            raise CheckError(f"a stream got more than the {events} events published")
    return sum(count - before.get(ends, 0) for ends, count in latest.items()) / 1024


def fanout(setup: Setup) -> list[Row]:
    orders = sample(setup)
    batches = [orders.batch(n, BATCH) for n in range(setup.sizes.tailed // BATCH)]
    many = setup.sizes.tailing_streams
    with setup.kafka_node() as writer:

        def tail(streams: int) -> float:
            with (
                orders.event_type(writer, "tailed", 1),
                serve(setup.rioni, writer.settings) as reader,
            ):
                return asyncio.run(_fetched(writer, reader, streams, batches))

        runs = alternate(
            setup.rounds,
            {f"{many} streams": partial(tail, many), "1 stream": partial(tail, 1)},
        )
    fetched = {who: figure(each, "KiB") for who, each in runs.items()}
    value = ratio(*fetched.values())
    measure = f"{many} streams tailing one partition: bytes fetched from Kafka"
    unit = "times those of one stream"
    target = f"at most 1.2 {unit}"
    return [Row("fanout", measure, target, value, unit, value <= 1.2, fetched)]
