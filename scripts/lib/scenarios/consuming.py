"""Scenarios of one consumer."""

from harness.http_proxy import (
    COMMIT,
    REJECT,
    STREAM,
    lose_reply,
    lose_request,
    problem,
    reply,
)

from . import PATIENCE_S, expect, expect_equal, wait
from .case import Case, errors_of, expect_each_once, order, orders, scenario
from .driver import Driver

SILENCE_S = 30


def expect_none_lost(driver: Driver, count: int) -> None:
    """Events may repeat, but none may overtake one of its key."""
    expect_each_once("events handled", list(dict.fromkeys(driver.done)), range(count))


@scenario()
def first_event(case: Case) -> None:
    case.backlog(orders(range(5)), partitions=2)
    consumer = case.start("consume", group="billing", wait_for_stdin=True)
    consumer.subscription()
    case.publish([order(5)])
    consumer.send(["run"])
    case.drain(consumer)
    expect_equal("events handled", consumer.done, [5])


@scenario()
def lost_commits(case: Case) -> None:
    case.backlog([order(0)])
    # No later commit covers this one, so it has to be repeated.
    case.proxy.inject(COMMIT, lose_request, reply(problem(503)), lose_reply)
    consumer = case.consumer()
    consumer.wait_for("done")
    wait("a commit that is repeated", lambda: len(case.proxy.seen(COMMIT)) > 3)
    case.proxy.inject(COMMIT, lose_reply)
    case.publish(orders(range(1, 30)))
    case.drain(consumer)
    expect_equal("events handled", consumer.done, list(range(30)))
    expect_equal("streams", len(case.proxy.seen(STREAM, 200)), 1)


@scenario()
def refused_commit(case: Case) -> None:
    case.backlog(orders(range(40), millis=10))
    case.proxy.inject(COMMIT, reply(problem(422)))
    consumer = case.consumer()
    case.drain(consumer)
    expect_none_lost(consumer, 40)
    expect(len(case.proxy.seen(STREAM, 200)) > 1, "it kept its stream after a 422")


@scenario()
def stream_429_503_then_404(case: Case) -> None:
    case.backlog(orders(range(5)))
    case.proxy.inject(STREAM, reply(problem(429, 2)), reply(problem(503)), lose_request)
    consumer = case.consumer()
    consumer.wait_for("done", 5)
    refused, repeat = case.proxy.seen(STREAM)[:2]
    waited = repeat.at - refused.ended_at
    expect(waited > 1.95, f"waited {waited:.2f} s after a 429 that asked 2")
    case.bus.call("DELETE", consumer.subscription())
    consumer.wait_for("fatal")
    consumer.end([1])


@scenario(is_slow=True)
def slow_handler(case: Case) -> None:
    case.backlog([order(0), order(1, millis=11_000), order(2)])
    consumer = case.consumer(commit_timeout=5)
    case.drain(consumer)
    expect_equal("events begun", consumer.begun, [0, 1, 2])
    expect_equal("streams", len(case.proxy.seen(STREAM, 200)), 1)


@scenario(is_slow=True)
def slow_handler_after_a_closing_line(case: Case) -> None:
    # The server is silent after that line, for longer than a consumer bears otherwise.
    seconds = SILENCE_S + 8
    case.backlog([order(0, millis=seconds * 1000), order(1)])
    consumer = case.consumer()
    consumer.wait_for("begin")
    path = consumer.subscription()
    case.bus.call("PUT", path, case.bus.call("GET", path) | {"filter": "true"})
    consumer.wait_for("done", 1, seconds + PATIENCE_S)
    wait("the next event", lambda: len(consumer.begun) > 1)
    expect_equal("events begun", consumer.begun, [0, 1])


@scenario()
def cut_stream(case: Case) -> None:
    case.backlog(orders(range(60), millis=20), partitions=2)
    consumer = case.consumer()
    consumer.wait_for("done", 5)
    case.proxy.cut_streams()
    case.publish(orders(range(60, 70)))
    case.drain(consumer)
    expect_none_lost(consumer, 70)


@scenario(is_slow=True)
def silent_stream(case: Case) -> None:
    case.backlog([order(0)])
    consumer = case.consumer()
    consumer.wait_for("done")
    case.proxy.silence_streams()
    case.publish([order(1)])
    consumer.wait_for("done", 2, SILENCE_S + PATIENCE_S)
    case.drain(consumer)
    expect_none_lost(consumer, 2)


@scenario()
def reset_while_running(case: Case) -> None:
    case.backlog(orders(range(40), millis=40))
    consumer = case.consumer()
    consumer.wait_for("done", 3)
    cursor = {"event_type": case.name, "partition": "0", "offset": "BEGIN"}
    case.bus.call("PATCH", f"{consumer.subscription()}/cursors", {"items": [cursor]})
    wait("the first event again", lambda: consumer.done.count(0) > 1)
    case.drain(consumer)
    before = len(consumer.done) - 40
    expect_equal("events handled", consumer.done, [*range(before), *range(40)])


@scenario()
def reject(case: Case) -> None:
    case.backlog(
        [order(0), order(1, action="reject"), order(2), order(3, action="reject")]
    )
    case.proxy.inject(REJECT, reply(problem(409)), lose_request, lose_reply)
    consumer = case.consumer()
    case.drain(consumer)
    expect_equal("events begun", consumer.begun, [0, 1, 2, 3])
    parked = case.parked(consumer)
    expect_equal("events parked", [number for number, _ in parked], [1, 3])
    for _, reason in parked:
        expect("rejected by the handler" in reason, f"the reason is {reason!r}")


@scenario()
def reject_410(case: Case) -> None:
    case.backlog([order(0), order(1, action="reject")])
    case.proxy.intercept(REJECT, reply(problem(410)))
    consumer = case.consumer()
    case.drain(consumer)
    expect_equal("events begun", consumer.begun, [0, 1])
    expect_equal("rejects", len(case.proxy.seen(REJECT)), 1)


@scenario()
def failing_handler(case: Case) -> None:
    case.backlog([order(0, action="fail_once"), order(1, action="fail"), order(2)])
    patient = case.consumer()
    patient.wait_for("begin", 8)
    patient.stop()
    expect_equal("events begun", patient.begun, [0, 0] + [1] * len(patient.begun[2:]))
    expect_equal("events parked", case.parked(patient), [])
    expect_equal("events left", case.unconsumed(patient.subscription()), 2)

    limited = case.consumer(max_attempts=3)
    case.drain(limited)
    expect_equal("events begun with max_attempts", limited.begun, [1, 1, 1, 2])
    expect_equal("events parked", [number for number, _ in case.parked(limited)], [1])


@scenario()
def event_that_does_not_fit(case: Case) -> None:
    case.backlog([order(0), order(1) | {"number": "one"}, order(2)])
    consumer = case.consumer()
    case.drain(consumer)
    expect_equal("events begun", consumer.begun, [0, 2])
    parked = case.parked(consumer)
    expect_equal("events parked", [number for number, _ in parked], ["one"])
    expect(parked[0][1], "the dead letter has no reason")


@scenario()
def tombstones(case: Case) -> None:
    case.create(
        cleanup_policy="compact", partition_strategy="random", partition_key_fields=None
    )
    a, b = ({"partition_compaction_key": key} for key in ("a", "b/ü"))
    lines = [
        order(0, metadata=a),
        order(1, metadata=b),
        {"delete": "a"},
        order(2, metadata=a),
        {"delete": "b/ü"},
    ]
    expect_equal("errors", case.produce(lines), {})
    cache, plain = case.consumer(tombstones=True), case.consumer(group="plain")
    for consumer, wanted in (cache, [0, 1, "a", 2, "b/ü"]), (plain, [0, 1, 2]):
        case.drain(consumer)
        found = [line.get("done", line.get("deleted")) for line in consumer.lines]
        expect_equal(
            "events and deletions", [f for f in found if f is not None], wanted
        )


@scenario()
def until_the_end(case: Case) -> None:
    case.create(partitions=3)
    # By a producer, since on Kafka its batches leave markers at the partitions' ends.
    expect_equal("errors", case.produce(orders(range(120), millis=5)), {})
    first = case.consumer(until="end")
    first.wait_for("begin")
    case.publish(orders(range(120, 130)))
    first.end()
    expect_each_once("events handled", first.done, range(120))
    second = case.consumer(until="end")
    second.end()
    expect_each_once("events handled by the next run", second.done, range(120, 130))


@scenario()
def trace_context(case: Case) -> None:
    case.create()
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    parent = f"00-{trace}-00f067aa0ba902b7-01"
    expect_equal("errors", case.produce([order(0)], traceparent=parent), {})
    case.publish([order(1)])
    for driver in case.consumer(), case.worker(concurrency=1):
        driver.wait_for("done", 2)
        traces = {line["begin"]: line["trace_id"] for line in driver.having("begin")}
        expect_equal(f"the trace in the handler ({driver.role})", traces[0], trace)
        expect(traces[1] != trace, f"the trace leaks to the next event ({driver.role})")


@scenario("own", is_slow=True)
def server_restart(case: Case) -> None:
    case.create(partitions=2)
    # Without the proxy, so that the libraries meet dead connections and a closed port.
    case.settings["RIONI_URL"] = case.node.url
    producer, consumer = case.start("produce"), case.consumer()
    worker = case.worker(concurrency=4, lease_seconds=5)
    producer.send(orders(range(30), millis=50))
    consumer.wait_for("done")
    worker.wait_for("done")
    producer.send(orders(range(30, 45)))
    case.node.process.kill()
    producer.send(orders(range(45, 60)))
    case.node.process.start()
    expect_equal("errors", errors_of(producer, 60), {})
    case.expect_stored(range(60))
    for driver in consumer, worker:
        driver.wait_for("done", 60)
        case.drain(driver)
    expect_none_lost(consumer, 60)
    expect_equal("jobs done", sorted(set(worker.done)), list(range(60)))
