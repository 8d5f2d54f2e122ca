import asyncio

import pytest
from conftest import DEADLINE, Order, eventually, in_thread, read_all
from opentelemetry.sdk.trace import TracerProvider

import rioni

PARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
tracer = TracerProvider().get_tracer("tests")


@pytest.mark.parametrize("role", ["consumer", "worker"])
@pytest.mark.parametrize("form", ["sync", "async"])
def test_a_handlers_span_is_a_child_of_the_span_at_send(bus, orders, form, role):
    expected, parents = {2: None}, {}
    with bus.producer(orders) as producer:
        for number in (0, 1):
            with tracer.start_as_current_span("send") as span:
                producer.send(Order(number=number))
                expected[number] = span.context[:2]
        producer.send(Order(number=2))

    def handle(message):
        with tracer.start_as_current_span("handle") as span:
            parents[message.event.number] = span.parent and span.parent[:2]

    async def main():
        async def handle_async(message):
            handle(message)
            if len(parents) == 3:
                reader.stop()

        async with rioni.AsyncClient() as client:
            reader = await getattr(client, role)(orders, owner="tests", start="begin")
            await asyncio.wait_for(reader.run(handle_async), DEADLINE)

    if form == "async":
        asyncio.run(main())
    else:
        in_thread(getattr(bus, role)(orders, owner="tests", start="begin").run, handle)
    eventually(lambda: len(parents) == 3)
    assert parents == expected


def test_a_trace_goes_on_without_opentelemetry(bus, orders, python):
    with rioni.trace_context(PARENT, "shop=1"):
        bus.producer(orders).publish(Order(number=1))
    code = f"""
import sys
sys.modules["opentelemetry"] = None
import rioni
with rioni.Client() as bus:
    producer = bus.producer({orders.name!r})
    consumer = bus.consumer({orders.name!r}, owner="tests", start="begin")
    consumer.run(lambda _: producer.publish({{"number": 2}}), until="end")
"""
    assert python("-c", code).code() == 0
    spans = [it.metadata["span_ctx"] for it in read_all(bus, orders)]
    assert spans == [{"traceparent": PARENT, "tracestate": "shop=1"}] * 2


@pytest.mark.parametrize(
    "parent", [None, 7, "", PARENT + "\n", PARENT.replace("b7ad6b7169203331", "0" * 16)]
)
def test_a_malformed_parent_is_ignored(parent):
    with rioni.trace_context(parent):
        assert rioni.current_trace() == {}
