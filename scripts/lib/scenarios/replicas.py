"""Scenarios of consumers that share a subscription, and come and go."""

from itertools import pairwise

from harness.http_proxy import LEAVE, STREAM, lose_request

from . import expect, expect_equal, wait
from .case import KEYS, Case, expect_each_once, order, orders, scenario
from .driver import Driver

# How much later than another driver's line a line may be read, though it was printed first.
READING_SKEW_S = 1


def expect_handed_over(replicas: list[Driver], count: int) -> None:
    """Each event is handled once, and only after the one before it of its key."""
    everything = sorted(number for replica in replicas for number in replica.begun)
    expect_equal("events begun", everything, list(range(count)))
    for replica in replicas:
        expect_each_once("events done", replica.done, sorted(replica.begun))
    begun, done = (
        {line[member]: line["at"] for each in replicas for line in each.having(member)}
        for member in ("begin", "done")
    )
    for key in range(KEYS):
        for earlier, later in pairwise(range(key, count, KEYS)):
            is_after = begun[later] > done[earlier] - READING_SKEW_S
            expect(is_after, f"event {later} began before {earlier} was done")


@scenario(is_slow=True)
def rebalances(case: Case) -> None:
    case.create(partitions=4)
    count = 0

    def keep_backlog() -> None:
        """However long a replica takes to start, it finds a backlog."""
        nonlocal count
        if count - sum(len(each.done) for each in case.drivers) < 120:
            case.publish(orders(range(count, count + 32), millis=30))
            count += 32

    def join() -> Driver:
        replica = case.consumer()

        def has_joined() -> bool:
            keep_backlog()
            return len(replica.done) >= 3 or replica.has_ended()

        wait("a new replica to get events", has_joined)
        return replica

    first, second, third = join(), join(), join()
    first.stop()
    fourth = join()
    second.terminate()
    third.stop()
    second.end()
    case.drain(fourth)
    expect_handed_over(case.drivers, count)


@scenario()
def sigterm_frees_partitions(case: Case) -> None:
    case.backlog([order(0), order(1, millis=4000), *orders(range(2, 50))])
    consumer = case.consumer()
    consumer.wait_for("begin", 2)
    consumer.stop()
    subscription = consumer.subscription()
    # Less than the grace that a stream gets if it just disconnects.
    wait("the partition to be free", lambda: not case.streams(subscription), 2)
    expect(case.proxy.seen(LEAVE, 204), "the stream was not deleted")
    expect_equal("events begun", consumer.begun, [0, 1])
    expect_equal("events done", consumer.done, [0, 1])
    expect_equal("events left", case.unconsumed(subscription), 48)


@scenario(is_slow=True)
def sigterm_while_the_bus_is_down(case: Case) -> None:
    case.backlog([order(0, millis=3000), order(1)])
    consumer = case.consumer()
    consumer.wait_for("begin")
    case.proxy.intercept(".*", lose_request)
    consumer.stop()
    expect(0 in consumer.done, "the running handler did not finish")


@scenario(is_slow=True)
def killed_consumer(case: Case) -> None:
    case.backlog([*orders(range(10)), order(10, millis=4000), *orders(range(11, 50))])
    killed = case.consumer()
    killed.wait_for("begin", 11)
    subscription = killed.subscription()
    wait(
        "commits while a handler runs",
        lambda: (case.unconsumed(subscription) or 0) <= 40,
    )
    killed.kill()
    heir = case.consumer()
    case.drain(heir)
    expect_equal("events handled", sorted({*killed.done, *heir.done}), list(range(50)))
    expect(not heir.done or heir.done[0] >= 10, "committed events came again")


@scenario()
def more_replicas_than_partitions(case: Case) -> None:
    case.backlog(orders(range(10)))
    active = case.consumer()
    active.wait_for("done", 10)
    spare = case.consumer()
    wait("five tries for a slot", lambda: len(case.proxy.seen(STREAM, 409)) >= 5)
    tries = case.proxy.seen(STREAM, 409)
    expect(tries[4].at - tries[0].at > 0.9, "a spare replica asks without a pause")
    active.stop()
    case.publish(orders(range(10, 20)))
    spare.wait_for("done", 10)

    refusals = len(case.proxy.seen(STREAM, 409))
    waiting = case.consumer()
    wait("a try for a slot", lambda: len(case.proxy.seen(STREAM, 409)) > refusals)
    waiting.stop()
    case.drain(spare)
    expect_handed_over(case.drivers, 20)
