import asyncio
import signal

import pytest
from conftest import DEADLINE, drain, eventually, in_thread

import rioni

SIGNALS = (signal.SIGTERM, signal.SIGINT)

# The handler never returns, and says when the library has given the signals back.
STUCK = """
import asyncio, signal, sys, time, rioni

form, role, name = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)

def states():
    print("handling")
    while signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
    print("leaving")
    while True:
        yield

def handle(_):
    for _ in states():
        time.sleep(0.01)

async def handle_async(_):
    for _ in states():
        await asyncio.sleep(0.01)

async def main():
    async with rioni.AsyncClient() as bus:
        await (await getattr(bus, role)(name, owner="tests", start="begin")).run(handle_async)

sys.excepthook = lambda kind, *_: print(kind.__name__)
if form == "async":
    asyncio.run(main())
else:
    getattr(rioni.Client(), role)(name, owner="tests", start="begin").run(handle)
"""


def handlers():
    return [signal.getsignal(number) for number in SIGNALS]


@pytest.fixture
def heard():
    """The signals that the program's own handler gets."""
    numbers = []
    previous = signal.signal(signal.SIGTERM, lambda number, _: numbers.append(number))
    yield numbers
    signal.signal(signal.SIGTERM, previous)


def test_a_signal_lets_the_handler_finish_and_reaches_the_programs_own_handler(
    bus, backlog, heard
):
    before = handlers()
    handled = []

    def handle(message):
        if message.event.number == 1:
            signal.raise_signal(signal.SIGTERM)
        handled.append(message.event.number)

    bus.consumer(backlog, owner="tests", start="begin").run(
        handle, grace_seconds=60, until="end"
    )
    assert (handled, heard, handlers()) == ([0, 1], [signal.SIGTERM], before)
    assert drain(bus.consumer(backlog, owner="tests")) == [2, 3, 4]


def test_one_signal_stops_all_runs_of_an_event_loop(backlog):
    before = handlers()
    seen = []

    async def handle(message):
        seen.append(message)
        if len(seen) == 15:
            signal.raise_signal(signal.SIGINT)

    async def main():
        async with rioni.AsyncClient() as bus:
            roles = {"a": bus.consumer, "b": bus.consumer, "c": bus.worker}
            readers = [
                await make(backlog, owner=owner, start="begin")
                for owner, make in roles.items()
            ]
            runs = asyncio.gather(*(reader.run(handle) for reader in readers))
            return await asyncio.wait_for(runs, DEADLINE)

    assert asyncio.run(main()) == [None] * 3
    assert handlers() == before


def test_the_main_thread_takes_signals_for_others_unless_they_opt_out(
    bus, backlog, heard
):
    stopped, deaf, late = (
        bus.consumer(backlog, owner=it, start="begin") for it in "abc"
    )
    seen = []
    with rioni.stop_on_signals():
        runs = [
            in_thread(stopped.run, seen.append),
            in_thread(deaf.run, seen.append, handle_signals=False),
        ]
        eventually(lambda: len(seen) == 10)
        signal.raise_signal(signal.SIGTERM)
        runs[0].result(DEADLINE)
        in_thread(late.run, seen.append).result(DEADLINE)
    bus.producer(backlog.name).publish({"number": 5})
    eventually(lambda: len(seen) == 11)
    assert not runs[1].done()


@pytest.mark.parametrize(
    ("form", "role", "number"),
    [
        ("sync", "consumer", signal.SIGTERM),
        ("sync", "consumer", signal.SIGINT),
        ("sync", "worker", signal.SIGINT),
        ("async", "consumer", signal.SIGINT),
        ("async", "worker", signal.SIGINT),
    ],
)
def test_a_second_signal_ends_a_process_with_a_stuck_handler(
    bus, orders, python, form, role, number
):
    bus.producer(orders.name).publish({"number": 1})
    process = python("-c", STUCK, form, role, orders.name)
    assert process.line() == "handling"
    process.popen.send_signal(number)
    assert process.line() == "leaving"
    process.popen.send_signal(number)
    assert process.code() == -number
