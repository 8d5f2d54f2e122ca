import enum
import signal
import uuid

import pytest
from conftest import Order, read_all

import rioni

KEYED = {"partition_key": "key", "partitions": 2}
COMPACTED = {"compaction_key": "key", "partitions": 2}
ME = [{"data_type": "user", "value": "me"}]


def register(bus, name, options):
    event_type = rioni.EventType(name, Order, **options)
    bus.register(event_type, owner="tests")
    return event_type


@pytest.mark.parametrize(
    ("stored", "declared", "complaint"),
    [
        ({"partitions": 2}, KEYED, 'at random.*"partition_key_fields": ."key".*PUT'),
        ({}, COMPACTED, "not compacted.*compact_and_delete"),
    ],
)
def test_a_key_that_the_bus_would_ignore_is_refused(
    bus, name, stored, declared, complaint
):
    register(bus, name, stored)
    with pytest.raises(rioni.RegistrationError, match=complaint):
        register(bus, name, declared)


@pytest.mark.parametrize(
    ("stored", "declared", "warning"),
    [
        (KEYED, KEYED, None),
        (COMPACTED, COMPACTED, None),
        (KEYED, {}, None),
        (KEYED, {"partition_key": "number"}, "partitioned by key, not by number"),
        ({}, {"partition_key": "key"}, "partitioned by random, not by key"),
        (KEYED, KEYED | {"partitions": 3}, "has 2 of the 3 declared partitions"),
        ({}, {"settings": {"labels": {"a": "b"}}}, "without the given 'labels'"),
    ],
)
def test_other_differences_are_logged(bus, name, caplog, stored, declared, warning):
    register(bus, name, stored)
    caplog.clear()
    register(bus, name, declared)
    assert warning in caplog.text if warning else not caplog.text


def test_a_wrong_category_is_refused_before_any_event_moves(bus, name):
    right = register(bus, name, {"category": "data"})
    wrong = rioni.EventType(name, Order)
    for make in (bus.consumer, bus.worker):
        with pytest.raises(rioni.RegistrationError, match="category='data'"):
            make(wrong, owner="tests")
    producer = bus.producer(wrong)
    for _ in range(2):
        with pytest.raises(rioni.PublishError, match="category='data'"):
            producer.publish(Order(number=1))
    assert read_all(bus, right) == []


def test_a_producer_that_may_not_see_the_type_still_publishes(mock, caplog):
    server = mock(lambda request: (403 if request.command == "GET" else 200, b""))
    with rioni.Client(server.url) as bus:
        bus.producer(rioni.EventType("hidden", Order)).publish(Order(number=1))
    assert "the category of hidden is not checked" in caplog.text


def test_a_tombstone_has_the_key_as_an_event_writes_it(bus, name):
    colour = enum.Enum("Colour", {"RED": "red"}, type=str)
    compacted = register(bus, name, {"compaction_key": "key"})
    with bus.producer(compacted) as producer:
        for wrong in (Order(number=1), None, True, 1.0, ["a"], {"key": "a"}):
            with pytest.raises(TypeError, match="a compaction key is a string"):
                producer.delete(wrong)
        for key in (7, colour.RED, uuid.UUID(int=0)):
            producer.delete(key)
    tombstones = []
    read_all(bus, compacted, on_tombstone=tombstones.append)
    assert [it.key for it in tombstones] == ["7", "red", str(uuid.UUID(int=0))]


def test_a_deletion_from_a_plain_type_gives_the_cause(bus, orders):
    with pytest.raises(rioni.PublishError, match="only from a compacted event type"):
        bus.producer(orders).delete("a").wait()


def test_a_value_of_the_wrong_kind_is_refused(bus, orders):
    run = bus.consumer(orders, owner="tests").run
    for wrong, complaint in [
        (lambda: run(print, until=""), "until cannot be empty"),
        (lambda: run(print, until=False), "until must be 'end' or a valid datetime"),
        (lambda: run(print, until="end", max_attempts=1.5), "max_attempts must be"),
        (lambda: run(print, until="end", on_tombstone=True), "must be a function"),
        (lambda: bus.consumer(orders, owner="a", start=0), "start must be"),
        (lambda: bus.worker(orders, owner="a", group=""), "group cannot be empty"),
        (lambda: bus.producer(orders, buffer_bytes=True), "buffer_bytes must be"),
        (lambda: rioni.EventType("a", Order, compaction_key=True), "must be a valid"),
        (lambda: rioni.EventType("a", Order, partition_key=""), "cannot be empty"),
    ]:
        with pytest.raises((TypeError, ValueError), match=complaint):
            wrong()


def test_settings_of_a_subscription_that_have_no_effect_are_logged(bus, orders, caplog):
    settings = {"authorization": {"admins": ME, "readers": ME}}
    for _ in range(2):
        bus.consumer(orders, owner="guarded", settings=settings)
    assert not caplog.text
    bus.consumer(orders, owner="open", settings={"authorisation": {}})
    assert "'authorisation' is not known" in caplog.text
    bus.consumer(orders, owner="open", settings=settings)
    assert "exists without the given 'authorization'" in caplog.text


PUBLISHING = {
    "with": "with rioni.Client(url) as bus, bus.producer('a') as it: it.publish({})",
    "at exit": "rioni.Client(url).producer('a').publish({})",
    "async": """
async def main():
    async with rioni.AsyncClient(url) as bus:
        await bus.producer('a').publish({})
asyncio.run(main())""",
}
PRELUDE = """
import asyncio, logging, signal, sys, rioni
url = sys.argv[1]
signal.signal(signal.SIGINT, signal.default_int_handler)
logging.basicConfig(stream=sys.stdout, format="%(message)s")
"""


@pytest.mark.parametrize("form", PUBLISHING)
def test_ctrl_c_in_an_outage_ends_the_program_and_says_what_is_lost(mock, python, form):
    process = python("-c", PRELUDE + PUBLISHING[form], mock(lambda _: (503, b"")).url)
    assert "is tried again" in process.line()
    process.popen.send_signal(signal.SIGINT)
    assert process.line().startswith("gave up 1 events for a, of which 0 may be stored")
    assert process.code() == -signal.SIGINT


def test_a_long_close_says_what_it_waits_for(mock, python):
    code = PRELUDE + "with rioni.Client(url) as bus: bus.producer('a').send({})"
    process = python("-c", code, mock(lambda _: (503, b"")).url)
    assert "is tried again" in process.line()
    assert process.line().startswith("closing waits for 1 events for a")
