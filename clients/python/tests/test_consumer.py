import asyncio
import logging
import threading
from datetime import datetime, timezone

import anyio
import pytest
from conftest import DEADLINE, Order, drain, eventually, in_thread, read_all, serve
from pydantic import BaseModel

import rioni


class Refund(BaseModel):
    secret: int


def dead_letters(api, reader):
    return api.get(f"/subscriptions/{reader.subscription_id}/dead-letters").json()[
        "items"
    ]


def test_heartbeats_go_on_beside_a_blocking_handler_even_after_a_closing_line(
    api, orders, caplog, monkeypatch
):
    monkeypatch.setattr("rioni._consuming._KEEP_ALIVE_SECONDS", 1)
    monkeypatch.setattr("rioni._http._SILENCE_SECONDS", 4)
    caplog.set_level(logging.DEBUG, "httpx")
    threads = []

    def handle(_):
        threads.append(threading.current_thread())
        route = f"/subscriptions/{consumer.subscription_id}"
        api.put(
            route, json=api.get(route).json() | {"filter": "true"}
        ).raise_for_status()
        eventually(lambda: caplog.text.count('/heartbeat "HTTP/1.1 204') > 5)
        consumer.stop()

    with rioni.Client() as bus:
        consumer = bus.consumer(orders, owner="tests")
        bus.producer(orders).publish(Order(number=1))
        consumer.run(
            handle, commit_timeout=3, grace_seconds=0, max_attempts=1, until="end"
        )
        assert threads == [threading.current_thread()]
        assert drain(bus.consumer(orders, owner="tests", filter="true")) == []
    assert dead_letters(api, consumer) == []


def test_requests_do_not_flood_a_log_at_the_level_info(bus, backlog, api, caplog):
    caplog.set_level(logging.INFO)
    assert len(read_all(bus, backlog)) == 5
    api.get("/health")
    (line,) = [it.getMessage() for it in caplog.records if it.name == "httpx"]
    assert "/health" in line


def test_each_event_type_has_its_model_also_in_a_replay(bus, api, orders):
    refunds = rioni.EventType(f"{orders.name}.refunds", Refund)
    bus.register(refunds, owner="tests")
    consumer = bus.consumer([orders, refunds], owner="tests")
    bus.producer(orders).publish(Order(number=1))
    bus.producer(refunds).publish(Refund(secret=2))

    def refuse(message):
        raise rioni.Reject(f"no {type(message.event).__name__} \ud800")

    consumer.run(refuse, until="end")
    first, second = sorted(it["reason"] for it in dead_letters(api, consumer))
    assert "no Order ?" in first and "no Refund ?" in second
    api.post(
        f"/subscriptions/{consumer.subscription_id}/dead-letters/replay"
    ).raise_for_status()
    seen = {}
    run = in_thread(consumer.run, lambda it: seen.update({it.event_type: it.event}))
    eventually(lambda: len(seen) == 2)
    consumer.stop()
    run.result(DEADLINE)
    assert seen == {orders.name: Order(number=1), refunds.name: Refund(secret=2)}


def test_only_the_events_own_misfit_parks_it_and_its_values_stay_out_of_logs(
    bus, api, orders, caplog
):
    class Picky(BaseModel):
        key: int

    consumer = bus.consumer(rioni.EventType(orders.name, Picky), owner="tests")
    with bus.producer(orders) as producer:
        producer.send(Order(key="hunter2", number=0))
        producer.send(Order(key="5", number=1))
    attempts = []

    def handle(message):
        attempts.append(message.attempt)
        if len(attempts) == 1:
            Refund(secret="not a number")
        if len(attempts) == 2:
            raise StopIteration
        if len(attempts) == 3:
            raise rioni.Defer(0)

    in_thread(consumer.run, handle, until="end").result(DEADLINE)
    assert attempts == [1, 2, 3, 3]
    (letter,) = dead_letters(api, consumer)
    assert (
        "does not fit Picky: key: Input should be a valid integer" in letter["reason"]
    )
    assert "hunter2" not in letter["reason"] + caplog.text


@pytest.mark.parametrize("role", ["consumer", "worker"])
def test_a_handler_of_the_wrong_form_ends_the_run_and_loses_nothing(bus, backlog, role):
    async def asynchronous(_):
        pass

    async def run_plain_function():
        async with rioni.AsyncClient() as other:
            reader = await getattr(other, role)(backlog, owner="tests")
            await asyncio.wait_for(reader.run(lambda _: None), DEADLINE)

    reader = getattr(bus, role)(backlog, owner="tests", start="begin")
    with pytest.raises(TypeError, match="use AsyncClient"):
        in_thread(reader.run, lambda it: asynchronous(it)).result(DEADLINE)
    with pytest.raises(TypeError, match="needs an async handler"):
        asyncio.run(run_plain_function())
    seen = []
    in_thread(reader.run, lambda it: seen.append((it.event.number, it.attempt)))
    eventually(lambda: len(seen) == 5)
    assert sorted(seen) == [(number, 1) for number in range(5)]


@pytest.mark.parametrize("how", ["task", "anyio"])
def test_a_cancelled_run_commits_what_is_done_and_leaves(bus, api, backlog, how):
    async def main():
        async def handle(message):
            if message.event.number == 2:
                (run if how == "task" else scope).cancel()
                await asyncio.Event().wait()

        async def consume():
            with scope:
                await consumer.run(handle, grace_seconds=60)

        async with rioni.AsyncClient() as client:
            consumer = await client.consumer(backlog, owner="tests", start="begin")
            scope = anyio.CancelScope()
            run = asyncio.create_task(consume())
            await asyncio.wait([run], timeout=DEADLINE)
            assert run.cancelled() or scope.cancelled_caught
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())
    assert drain(bus.consumer(backlog, owner="tests")) == [2, 3, 4]


def test_an_exit_from_the_handler_leaves_its_event_uncommitted(bus, backlog):
    def handle(message):
        if message.event.number == 3:
            raise SystemExit(9)

    consumer = bus.consumer(backlog, owner="tests", start="begin")
    with pytest.raises(SystemExit):
        consumer.run(handle, grace_seconds=60)
    assert drain(consumer) == [3, 4]


def test_closing_the_client_stops_its_runs_and_its_threads(backlog):
    before = set(threading.enumerate())
    seen = []
    with rioni.Client() as bus:
        runs = [
            in_thread(bus.consumer(backlog, owner="a", start="begin").run, seen.append),
            in_thread(bus.worker(backlog, owner="b", start="begin").run, seen.append),
        ]
        eventually(lambda: len(seen) == 10)
    assert [run.result(DEADLINE) for run in runs] == [None, None]
    eventually(lambda: set(threading.enumerate()) <= before)
    with pytest.raises(RuntimeError, match="closed"):
        bus.consumer(backlog, owner="a")


def test_a_stop_returns_although_the_bus_has_gone(tmp_path, caplog):
    orders = rioni.EventType("orders", Order)
    server = serve(tmp_path)
    try:
        with rioni.Client(server.url) as bus:
            bus.register(orders, owner="tests")
            readers = [bus.consumer(orders, owner="a"), bus.worker(orders, owner="b")]
            bus.producer(orders).publish(Order(number=1))
            meeting = threading.Barrier(3, timeout=DEADLINE)
            runs = [
                in_thread(it.run, lambda _: (meeting.wait(), meeting.wait()))
                for it in readers
            ]
            meeting.wait()
            server.popen.kill()
            server.code()
            for reader in readers:
                reader.stop()
            meeting.wait()
            assert [run.result(DEADLINE) for run in runs] == [None, None]
    finally:
        server.close()
    assert "handled events uncommitted" in caplog.text
    assert "1 events unacknowledged" in caplog.text


def test_a_subscription_by_time_filter_and_id(bus, backlog):
    past = datetime(2020, 1, 1, tzinfo=timezone.utc)
    made = bus.consumer(backlog, owner="tests", start=past, filter="event.number > 2")
    found = {"subscription_id": made.subscription_id}
    assert drain(bus.consumer(backlog, **found)) == [3, 4]
    for wrong, complaint in [
        (lambda: bus.worker(**found), "is a stream, not a queue"),
        (lambda: bus.consumer("other", **found), "reads"),
        (lambda: bus.consumer(owner="a", **found), "has its settings"),
        (lambda: bus.consumer(backlog), "an owner"),
        (
            lambda: bus.consumer(backlog, owner="a", start=past.replace(tzinfo=None)),
            "zone",
        ),
    ]:
        with pytest.raises(ValueError, match=complaint):
            wrong()


def test_a_cancelled_worker_hands_its_events_back_without_spending_an_attempt(
    bus, backlog
):
    started, cleaned = [], []

    async def main():
        async def handle(message):
            started.append(message.event.number)
            if len(started) == 3:
                run.cancel()
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0)
                cleaned.append(message.event.number)

        async with rioni.AsyncClient() as client:
            worker = await client.worker(backlog, owner="tests", start="begin")
            run = asyncio.create_task(worker.run(handle, concurrency=3))
            await asyncio.wait([run], timeout=DEADLINE)
            assert run.cancelled()
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())
    assert sorted(cleaned) == sorted(started) == [0, 1, 2]
    attempts = []
    in_thread(
        bus.worker(backlog, owner="tests").run, lambda it: attempts.append(it.attempt)
    )
    eventually(lambda: attempts == [1] * 5)


def test_a_workers_threads_run_at_once_and_an_exit_reaches_the_caller(bus, backlog):
    meeting = threading.Barrier(5, timeout=DEADLINE)

    def handle(_):
        if meeting.wait() == 0:
            raise SystemExit(9)

    worker = bus.worker(backlog, owner="tests", start="begin")
    with pytest.raises(ValueError, match="from 1 to 1000"):
        worker.run(handle, concurrency=1001)
    with pytest.raises(SystemExit):
        in_thread(worker.run, handle, concurrency=5).result(DEADLINE)
