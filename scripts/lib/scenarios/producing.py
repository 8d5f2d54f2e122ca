"""Scenarios of a producer."""

import threading
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

from harness import MIB
from harness.client import StatusError, encode
from harness.http_proxy import (
    KEY,
    PUBLISH,
    Answer,
    Forward,
    Request,
    lose_reply,
    lose_request,
    problem,
    reply,
    without,
)

from . import PATIENCE_S, expect, expect_equal, wait
from .case import Case, Event, errors_of, order, orders, scenario


def expect_repeats(attempts: list[Request]) -> None:
    sent = {(each.headers.get(KEY), each.body) for each in attempts}
    expect(len(sent) == 1, "a batch was repeated with other bytes or another key")


def store_one_key(request: Request, forward: Forward) -> tuple[bytes, list[Event]]:
    """Stores the events of one key. Returns the body of a 207, and the other events."""
    key = request.json[-1]["key"]
    stored = forward(request.with_events([e for e in request.json if e["key"] == key]))
    expect_equal("the status for a part of a batch", stored.status, 200)
    submitted = {"publishing_status": "submitted", "step": "publishing", "detail": ""}
    failed = submitted | {"publishing_status": "failed", "detail": "timed out"}
    items = [
        {"eid": event["metadata"]["eid"]}
        | (submitted if event["key"] == key else failed)
        for event in request.json
    ]
    return encode(items), [event for event in request.json if event["key"] != key]


@scenario()
def register(case: Case) -> None:
    replicas = [case.start("register", partitions=3) for _ in range(3)]
    for replica in replicas:
        replica.wait_for("registered")
        replica.end()
    found = case.bus.call("GET", case.path)
    wanted = {
        "category": "business",
        "partition_strategy": "hash",
        "partition_key_fields": ["key"],
    }
    expect_equal("the event type", {name: found[name] for name in wanted}, wanted)
    expect_equal("the schema's version", found["schema"]["version"], "1.0.0")
    expect_equal("partitions", len(case.bus.call("GET", f"{case.path}/partitions")), 3)
    case.publish([order(0, action="ok", millis=0)])
    try:
        case.publish([order(-1, action="ok", millis=0)])
    except StatusError:
        return
    expect(False, "the schema lets a negative number through")


@scenario()
def batches_on_the_wire(case: Case) -> None:
    case.create()
    given = {
        "eid": "5c1f7a30-0000-4000-8000-000000000001",
        "occurred_at": "2020-02-02T02:02:02Z",
    }
    started = datetime.now(UTC).replace(microsecond=0)
    is_buffered = threading.Event()

    def hold(request: Request, forward: Forward) -> Answer:
        """So that the next batches are full, first of bytes and then of events."""
        is_buffered.wait(PATIENCE_S)
        return forward(request)

    case.proxy.inject(PUBLISH, hold)
    producer = case.start("produce")
    producer.send([order(0, metadata=given)])
    wait("one event to go out without a flush", lambda: case.proxy.seen(PUBLISH))
    producer.send(orders(range(1, 900), note="é" * 550))
    producer.send(orders(range(900, 2500)))
    # Also pushes the others through the pipe.
    producer.send(orders(range(2500, 2503), note="é" * 100_000))
    is_buffered.set()
    expect_equal("errors", errors_of(producer, 2503), {})

    batches = case.proxy.seen(PUBLISH)
    expect(len(batches) < 50, f"{len(batches)} requests for 2503 events")
    keys = {batch.headers.get(KEY) for batch in batches} - {None}
    expect_equal("different idempotency keys", len(keys), len(batches))
    for batch in batches:
        count, size = len(batch.json), len(batch.plain_body)
        what = f"a batch of {count} events and {size} bytes"
        expect(count <= 1000 and size <= MIB, f"{what} is too large")
        expect_equal(f"gzip for {what}", batch.is_compressed, size >= 1024)
    for earlier, later in pairwise(batches):
        expect(earlier.ended_at <= later.at, "two batches were in flight at once")
    first, *rest = (event["metadata"] for batch in batches for event in batch.json)
    expect_equal("given metadata", {name: first[name] for name in given}, given)
    expect_equal("different eids", len({each["eid"] for each in rest}), len(rest))
    times = [datetime.fromisoformat(each["occurred_at"]) for each in rest]
    is_now = started <= min(times) and max(times) <= datetime.now(UTC)
    expect(is_now, f"occurred_at is from {min(times)} to {max(times)}")
    case.expect_stored(range(2503))


@scenario()
def lost_publish_replies(case: Case) -> None:
    case.create(partitions=2)
    case.proxy.inject(PUBLISH, lose_request, lose_reply, lose_reply)
    expect_equal("errors", case.produce(orders(range(200))), {})
    case.expect_stored(range(200))
    expect_repeats(case.proxy.seen(PUBLISH)[:4])


@scenario()
def partly_stored_207(case: Case) -> None:
    """The proxy plays the server's part for one idempotency key, since no log fails on demand."""
    case.create(partitions=2)
    half_done: list[tuple[Request, list[Event]]] = []

    def fail_half_way(request: Request, forward: Forward) -> Answer:
        echo = {KEY: request.headers.get(KEY, "")}
        if not half_done and len(request.json) > 1:
            items, missing = store_one_key(request, forward)
            half_done.append((request, missing))
            return Answer(207, items, echo | {"content-type": "application/json"})
        for first, missing in half_done:
            if first.headers.get(KEY) == echo[KEY]:
                if first.plain_body != request.plain_body:
                    return problem(422)
                forward(request.with_events(missing))
                return Answer(200, headers=echo)
        return forward(request)

    case.proxy.intercept(PUBLISH, fail_half_way)
    expect_equal("errors", case.produce(orders(range(200))), {})
    expect(half_done, "no batch had two events")
    case.expect_stored(range(200))
    sent = case.proxy.seen(PUBLISH)
    expect_repeats(sent[sent.index(half_done[0][0]) :][:2])


@scenario()
def refused_after_207(case: Case) -> None:
    """As when the schema changes in between. Under a new key, the stored part would be stored again."""
    case.create(partitions=2)
    begun: list[Request] = []

    def store_half_then_refuse(request: Request, forward: Forward) -> Answer:
        headers = {
            KEY: request.headers.get(KEY, ""),
            "content-type": "application/json",
        }
        if not begun and len(request.json) > 1:
            begun.append(request)
            return Answer(207, store_one_key(request, forward)[0], headers)
        if begun and begun[0].headers.get(KEY) == headers[KEY]:
            items = [{"publishing_status": "aborted"} for _ in request.json]
            items[-1] = {"publishing_status": "failed", "detail": "no longer valid"}
            return Answer(422, encode(items), headers)
        return forward(request)

    case.proxy.intercept(PUBLISH, store_half_then_refuse)
    errors = case.produce(orders(range(200)))
    expect(begun, "no batch had two events")
    in_doubt = [event["number"] for event in begun[0].json]
    expect_equal("lines that failed", sorted(errors), in_doubt)


@scenario()
def partly_stored_207_without_keys(case: Case) -> None:
    case.create(partitions=2)

    def ignore_keys(request: Request, forward: Forward) -> Answer:
        if len(case.proxy.seen(PUBLISH, 207)) < 2 and len(request.json) > 1:
            items, _ = store_one_key(request, forward)
            return Answer(207, items, {"content-type": "application/json"})
        return forward(replace(request, headers=without(request.headers, KEY)))

    case.proxy.intercept(PUBLISH, ignore_keys)
    expect_equal("errors", case.produce(orders(range(200))), {})
    expect(case.proxy.seen(PUBLISH, 207), "no batch had two events")
    case.expect_stored(range(200))


@scenario()
def publish_409_429_503(case: Case) -> None:
    case.create()
    gateway = Answer(502, b"<h1>Bad Gateway</h1>", {"content-type": "text/html"})
    refusals = [problem(429, 2), problem(409, 1), problem(503, 1), gateway]
    case.proxy.inject(PUBLISH, *map(reply, refusals))
    expect_equal("errors", case.produce(orders(range(50))), {})
    case.expect_stored(range(50))
    attempts = case.proxy.seen(PUBLISH)[:5]
    expect_repeats(attempts)
    for refusal, (refused, repeat) in zip(refusals, pairwise(attempts), strict=True):
        asked = int(refusal.headers.get("retry-after", 0))
        waited = repeat.at - refused.ended_at
        complaint = f"waited {waited:.2f} s after a {refusal.status} that asked {asked}"
        # Timers may fire a little early.
        expect(waited > asked - 0.05, complaint)


@scenario()
def publish_410(case: Case) -> None:
    case.create()
    case.proxy.inject(PUBLISH, lose_reply, reply(problem(410)))
    producer = case.start("produce")
    producer.send([order(0)])
    producer.wait_for("line")
    producer.send(orders(range(1, 20)))
    errors = errors_of(producer, 20)
    expect_equal("lines that failed", list(errors), [0])
    is_clear = any(
        words in errors[0].lower() for words in ("unknown", "may be", "may have")
    )
    expect(is_clear, f"the error does not say that the outcome is unknown: {errors[0]}")
    case.expect_stored(range(20))


@scenario()
def invalid_among_valid(case: Case) -> None:
    case.create(partitions=2)
    invalid = [0, 17, 18, 59]
    lines = [order(-1 if line in invalid else line) for line in range(60)]
    errors = case.produce(lines)
    expect_equal("lines that failed", sorted(errors), invalid)
    for error in errors.values():
        expect("number" in error, f"the error lacks the server's cause: {error}")
    case.expect_stored(n for n in range(60) if n not in invalid)


@scenario()
def batch_refused_whole(case: Case) -> None:
    """A 400 or a 413 does not say which event is guilty."""
    case.create(partitions=2)
    guilty = {3: 413, 8: 400}

    def refuse(request: Request, forward: Forward) -> Answer:
        statuses = (guilty.get(event["number"]) for event in request.json)
        status = next(filter(None, statuses), None)
        return problem(status) if status else forward(request)

    case.proxy.intercept(PUBLISH, refuse)
    errors = case.produce(orders(range(12)))
    expect_equal("lines that failed", sorted(errors), list(guilty))
    for line, status in guilty.items():
        has_cause = f"injected {status}" in errors[line]
        expect(has_cause, f"the error lacks the server's cause: {errors[line]}")
    case.expect_stored(n for n in range(12) if n not in guilty)
