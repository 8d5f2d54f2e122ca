import asyncio
import gzip
import json
import threading

import pytest
from conftest import DEADLINE, Order, eventually, in_thread, read_all

import rioni

ORDERS = rioni.EventType("orders", Order)


def events_in(request):
    is_packed = request.headers["Content-Encoding"] == "gzip"
    return json.loads(gzip.decompress(request.body) if is_packed else request.body)


def numbers_at(server):
    return [[it["number"] for it in events_in(request)] for request in server.requests]


@pytest.fixture
def slow(mock):
    """A bus that answers nothing before its gate opens."""
    gate = threading.Event()
    server = mock(lambda _: (gate.wait(DEADLINE), (server.status, b""))[1])
    server.gate, server.status = gate, 200
    yield server
    gate.set()


def test_threads_share_a_producer_and_each_keeps_its_order(bus, orders):
    with bus.producer(orders, buffer_bytes=50_000) as producer:

        def send(key):
            for number in range(50):
                producer.send(Order(key=key, number=number))

        for run in [in_thread(send, key) for key in "abcd"]:
            run.result(DEADLINE)
    events = [it.event for it in read_all(bus, orders)]
    for key in "abcd":
        assert [it.number for it in events if it.key == key] == list(range(50))


def test_only_a_failure_that_nobody_waited_for_surfaces_at_a_flush(bus, orders):
    producer = bus.producer(orders.name)
    events = [{"number": 0}, {"number": -1}, {"number": float("nan")}, {"number": 3}]
    receipts = [producer.send(event) for event in events]
    receipts[3].wait(DEADLINE)
    with pytest.raises(rioni.PublishError, match="not stored: #/number: .*minimum"):
        receipts[1].wait()
    with pytest.raises(rioni.PublishError, match="^not stored: POST .* got 400"):
        producer.flush()
    producer.close()
    assert [it.event.number for it in read_all(bus, orders)] == [0, 3]
    with pytest.raises(RuntimeError, match="closed"):
        producer.send({})


def test_closing_the_client_reports_all_failures_of_a_forgotten_producer(name):
    with (
        pytest.raises(rioni.PublishError, match="150 events failed.*404"),
        rioni.Client() as bus,
    ):
        producer = bus.producer(name)
        for _ in range(150):
            producer.send({})


def test_a_wait_that_times_out_does_not_hide_the_failure(slow):
    slow.status = 410
    with rioni.Client(slow.url) as bus:
        producer = bus.producer(ORDERS)
        with pytest.raises(TimeoutError):
            producer.send(Order(number=1)).wait(0.01)
        slow.gate.set()
        with pytest.raises(rioni.PublishError, match="outcome unknown") as failure:
            producer.flush()
    assert (failure.value.status, failure.value.may_be_stored) == (410, True)


def test_a_full_buffer_holds_send_up_and_a_cancelled_send_is_not_published(slow):
    async def main():
        async with rioni.AsyncClient(slow.url) as bus:
            producer = bus.producer(ORDERS, buffer_bytes=3000)
            first = await producer.send(Order(number=0))
            held = [
                asyncio.create_task(producer.send(Order(number=n))) for n in (1, 2, 3)
            ]
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(first, 0.05)
            assert not any(task.done() for task in held)
            held[1].cancel()
            with pytest.raises(rioni.PublishError, match="does not fit a buffer"):
                await producer.send(Order(key="x" * 3000, number=9))
            slow.gate.set()
            await producer.close()
            await first

    asyncio.run(main())
    assert numbers_at(slow) == [[0], [1], [3]]


def test_batches_keep_their_limits(slow):
    with rioni.Client(slow.url) as bus, bus.producer(ORDERS) as producer:
        producer.send(Order(number=0))
        eventually(lambda: slow.requests)
        for number in range(1003):
            producer.send(
                Order(key="x" * (400_000 if number >= 1000 else 1), number=number)
            )
        slow.gate.set()
    assert [len(batch) for batch in numbers_at(slow)] == [1, 1000, 2, 1]
    assert [it.headers["Content-Encoding"] for it in slow.requests] == [
        None,
        *["gzip"] * 3,
    ]


@pytest.mark.parametrize(
    ("statuses", "may_be_stored"),
    [
        ([429], False),
        ([504], True),
        ([504, 403], True),
        ([403], False),
        ([504, 413], False),
        ([207, 422], True),
        ([307], False),
    ],
)
def test_a_failure_says_whether_the_event_may_be_stored(mock, statuses, may_be_stored):
    def answer(request):
        status = statuses[min(len(server.requests), len(statuses)) - 1]
        return (
            status,
            {"detail": "why"},
            {"Idempotency-Key": request.headers["Idempotency-Key"]},
        )

    server = mock(answer)
    seconds = 1 if statuses[-1] in (429, 504) else DEADLINE
    with (
        rioni.Client(server.url) as bus,
        pytest.raises(rioni.PublishError, match="why") as failure,
    ):
        bus.producer(ORDERS, retry_seconds=seconds).publish(Order(number=1))
    assert (failure.value.status, failure.value.may_be_stored) == (
        statuses[-1],
        may_be_stored,
    )
    assert (
        len({(it.headers["Idempotency-Key"], it.body) for it in server.requests}) == 1
    )


def test_in_an_outage_the_waiting_batches_share_one_deadline(slow):
    with rioni.Client(slow.url) as bus:
        producer = bus.producer(ORDERS, retry_seconds=0.5)
        for number in range(12):
            producer.send(Order(key="x" * 600_000, number=number))
        with pytest.raises(
            rioni.PublishError, match="12 events failed.*gave up after 0.5"
        ):
            producer.close()
    assert len(slow.requests) < 12


def test_metadata_is_filled_by_the_category_and_what_is_given_stays(bus, orders):
    plain = rioni.EventType(f"{orders.name}.plain", Order, category="undefined")
    bus.register(plain, owner="tests")
    event = {"number": 1}
    when = "2020-01-01T00:00:00Z"
    with bus.producer(plain.name) as bare, bus.producer(orders.name) as filled:
        bare.send(event)
        filled.send(event, metadata={"occurred_at": when})
        assert event == {"number": 1}
        event["number"] = 2
    assert [it.event for it in read_all(bus, plain.name)] == [{"number": 1}]
    (message,) = read_all(bus, orders)
    assert (message.event.number, message.metadata["occurred_at"]) == (1, when)
    with pytest.raises(TypeError, match="takes Order, not dict"):
        bus.producer(orders).send(event)


def test_a_program_that_forgets_to_close_loses_nothing(bus, url, orders, python):
    by_name = url.replace("127.0.0.1", "localhost")  # A look-up needs care at exit.
    code = f"import rioni; rioni.Client({by_name!r}).producer({orders.name!r}, linger_seconds=0.2).send({{'number': 7}})"
    assert python("-c", code).code() == 0
    assert [it.event.number for it in read_all(bus, orders)] == [7]


def test_an_event_loop_that_ends_without_a_flush_logs_the_loss(slow, caplog):
    async def main():
        await (
            rioni.AsyncClient(slow.url)
            .producer(ORDERS, linger_seconds=9)
            .send(Order(number=1))
        )

    asyncio.run(main())
    assert "gave up 1 events for orders" in caplog.text


def test_a_client_from_before_a_fork_refuses_and_does_not_hang(orders, python):
    code = f"""
import os, rioni
producer = rioni.Client().producer({orders.name!r})
if os.fork():
    os.wait()
else:
    try:
        producer.publish({{"number": 1}})
    except RuntimeError as error:
        print(error)
"""
    process = python("-W", "ignore", "-c", code)
    assert ("does not survive a fork" in process.line(), process.code()) == (True, 0)
