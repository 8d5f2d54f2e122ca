"""Checked by mypy and never run. Each ignored error has to occur, or mypy says so."""

from typing import Any

from pydantic import BaseModel
from typing_extensions import assert_type

import rioni


class Order(BaseModel):
    total: int


class Refund(BaseModel):
    reason: str


orders = rioni.EventType("order.placed", Order)
refunds = rioni.EventType("order.refunded", Refund)


def on_refund(message: rioni.Message[Refund]) -> None: ...


def on_either(message: rioni.Message[Order | Refund]) -> None: ...


def with_threads(bus: rioni.Client) -> None:
    bus.producer(orders).send(Order(total=1))
    bus.producer(orders).send(Refund(reason=""))  # type: ignore[arg-type]
    bus.producer("order.placed").send({"total": 1})
    bus.consumer(orders, owner="a").run(lambda it: assert_type(it.event, Order))
    bus.consumer("x", owner="a").run(lambda it: assert_type(it.event, dict[str, Any]))
    bus.consumer(orders, owner="a").run(on_refund)  # type: ignore[arg-type]
    bus.consumer(orders, owner="a").run(print, max_atempts=3)  # type: ignore[call-arg]
    both: list[rioni.EventType[Order | Refund]] = [orders, refunds]
    bus.worker(both, owner="a", delivery={"ordering": "key"}).run(on_either)


async def with_asyncio(bus: rioni.AsyncClient) -> None:
    assert_type(await bus.worker(orders, owner="a"), rioni.AsyncWorker[Order])
    consumer = await bus.consumer(refunds, owner="a")
    await consumer.run(on_refund)  # type: ignore[arg-type]
