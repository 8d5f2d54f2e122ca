"""The library's side of scripts/scenarios. It uses only the public API."""

import asyncio
import json
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any

from pydantic import BaseModel, Field

import rioni

Json = dict[str, Any]
OWNER = "scenarios"
printing = threading.Lock()
seen: set[int] = set()


class Order(BaseModel):
    key: str
    number: int = Field(ge=0)
    action: str = "ok"
    millis: int = 0


def say(**members: object) -> None:
    with printing:
        print(json.dumps(members), flush=True)


def some(config: Json, *names: str) -> Any:
    return {name: config[name] for name in names if config.get(name) is not None}


def orders(config: Json) -> rioni.EventType[Order]:
    partitions = config.get("partitions", 1)
    return rioni.EventType(
        config["event_type"], Order, partition_key="key", partitions=partitions
    )


def begin(message: rioni.Message[Order]) -> float:
    """Gives the seconds that the handler is to wait."""
    order = message.event
    parent = rioni.current_trace().get("traceparent")
    trace_id = parent.split("-")[1] if parent else None
    say(
        begin=order.number,
        key=order.key,
        partition=message.partition,
        trace_id=trace_id,
    )
    return order.millis / 1000


def end(order: Order) -> None:
    is_first = order.number not in seen
    seen.add(order.number)
    if order.action == "reject":
        raise rioni.Reject("rejected by the handler")
    if order.action == "fail" or (order.action == "fail_once" and is_first):
        raise RuntimeError("the handler failed")
    if order.action == "defer_once" and is_first:
        raise rioni.Defer(1)
    say(done=order.number)


@contextmanager
def reporting(line: int) -> Iterator[None]:
    try:
        yield
    except rioni.PublishError as error:
        say(line=line, error=str(error))
    else:
        say(line=line, stored=True)


def run_sync(bus: rioni.Client, config: Json) -> None:
    def report(line: int, receipt: rioni.Receipt) -> None:
        with reporting(line):
            receipt.wait()

    def handle(message: rioni.Message[Order]) -> None:
        time.sleep(begin(message))
        end(message.event)

    def forget(tombstone: rioni.Tombstone) -> None:
        say(deleted=tombstone.key)

    subscription = some(config, "group", "start")
    if config["role"] == "register":
        bus.register(orders(config), owner=OWNER)
        say(registered=True)
    elif config["role"] == "produce":
        with (
            bus.producer(config["event_type"]) as producer,
            ThreadPoolExecutor(1) as reporter,
        ):
            for line, event in enumerate(map(json.loads, sys.stdin)):
                is_tombstone = isinstance(event, dict) and "delete" in event
                receipt = (
                    producer.delete(event["delete"])
                    if is_tombstone
                    else producer.send(event)
                )
                reporter.submit(report, line, receipt)
    elif config["role"] == "consume":
        consumer = bus.consumer(orders(config), owner=OWNER, **subscription)
        subscribed(consumer.subscription_id, config)
        consumer.run(
            handle,
            on_tombstone=forget if config.get("tombstones") else None,
            **some(config, "until", "max_attempts", "commit_timeout"),
        )
    else:
        delivery = some(config, "lease_seconds", "max_attempts")
        worker = bus.worker(
            orders(config), owner=OWNER, delivery=delivery, **subscription
        )
        subscribed(worker.subscription_id, config)
        worker.run(handle, **some(config, "concurrency"))


async def events_on_stdin() -> AsyncIterator[Any]:
    """In chunks: a hop to a thread for each line would keep the batches small."""
    rest = b""
    while chunk := await asyncio.to_thread(os.read, sys.stdin.fileno(), 1 << 20):
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield json.loads(line)
    if rest:
        yield json.loads(rest)


async def run_async(bus: rioni.AsyncClient, config: Json) -> None:
    async def report(line: int, receipt: rioni.AsyncReceipt) -> None:
        with reporting(line):
            await receipt

    async def handle(message: rioni.Message[Order]) -> None:
        await asyncio.sleep(begin(message))
        end(message.event)

    async def forget(tombstone: rioni.Tombstone) -> None:
        say(deleted=tombstone.key)

    subscription = some(config, "group", "start")
    if config["role"] == "register":
        await bus.register(orders(config), owner=OWNER)
        say(registered=True)
    elif config["role"] == "produce":
        reports: list[asyncio.Task[None]] = []
        async with bus.producer(config["event_type"]) as producer:
            async for event in events_on_stdin():
                is_tombstone = isinstance(event, dict) and "delete" in event
                sending = (
                    producer.delete(event["delete"])
                    if is_tombstone
                    else producer.send(event)
                )
                reports.append(asyncio.create_task(report(len(reports), await sending)))
            await asyncio.gather(*reports)
    elif config["role"] == "consume":
        consumer = await bus.consumer(orders(config), owner=OWNER, **subscription)
        subscribed(consumer.subscription_id, config)
        await consumer.run(
            handle,
            on_tombstone=forget if config.get("tombstones") else None,
            **some(config, "until", "max_attempts", "commit_timeout"),
        )
    else:
        delivery = some(config, "lease_seconds", "max_attempts")
        worker = await bus.worker(
            orders(config), owner=OWNER, delivery=delivery, **subscription
        )
        subscribed(worker.subscription_id, config)
        await worker.run(handle, **some(config, "concurrency"))


def subscribed(subscription_id: str, config: Json) -> None:
    say(subscribed=subscription_id)
    if config.get("wait_for_stdin"):
        sys.stdin.readline()


async def main_async(config: Json) -> None:
    async with rioni.AsyncClient() as bus:
        await run_async(bus, config)


def main(form: str, config: Json) -> None:
    # So that a signal between "subscribed" and `run` ends the driver cleanly too.
    is_reader = config["role"] in ("consume", "work")
    signals = rioni.stop_on_signals() if is_reader else nullcontext()
    with rioni.trace_context(config.get("traceparent")), signals:
        if form == "async":
            asyncio.run(main_async(config))
        else:
            with rioni.Client() as bus:
                run_sync(bus, config)


if __name__ == "__main__":
    logging.basicConfig(
        level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s"
    )
    try:
        main(sys.argv[1], json.loads(sys.argv[2]))
    except Exception as error:
        traceback.print_exc()
        say(fatal=str(error))
        sys.exit(1)
