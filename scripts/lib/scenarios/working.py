"""Scenarios of a queue's worker."""

from itertools import accumulate
from typing import Any

from harness.http_proxy import ACKS, RECEIVE, lose_reply, lose_request, problem, reply

from . import expect, expect_equal, wait
from .case import Case, order, orders, scenario


def leases(case: Case) -> list[tuple[float, Any]]:
    """Each event that the server has given to a worker, after the time of that."""
    return [
        (request.ended_at, item)
        for request in case.proxy.seen(RECEIVE, 200)
        if request.answer
        for item in request.answer.json["items"]
    ]


@scenario()
def worker_concurrency(case: Case) -> None:
    case.backlog(orders(range(7), millis=2000))
    worker = case.worker(concurrency=3)
    case.drain(worker)
    expect_equal("jobs done", sorted(worker.done), list(range(7)))
    steps = (("begin" in line) - ("done" in line) for line in worker.lines)
    expect_equal("the most handlers at once", max(accumulate(steps)), 3)
    times = [at for at, _ in leases(case)]
    early = sum(at < min(times) + 1.95 for at in times)
    expect(early <= 3, f"it leased {early} jobs before any of its 3 places was free")


@scenario(is_slow=True)
def worker_renews_leases(case: Case) -> None:
    case.backlog([order(0, millis=11_000)])
    # Its free place would get the job again if the lease ran out.
    worker = case.worker(concurrency=2, lease_seconds=5)
    case.drain(worker)
    expect_equal("jobs begun", worker.begun, [0])
    expect_equal("leases", len(leases(case)), 1)


@scenario()
def worker_defers(case: Case) -> None:
    case.backlog([order(0, action="defer_once")])
    worker = case.worker(concurrency=2, max_attempts=1)
    case.drain(worker)
    expect_equal("jobs begun", worker.begun, [0, 0])
    expect_equal("jobs parked", case.parked(worker), [])
    (first, _), (second, _) = leases(case)
    expect(second - first > 0.95, f"the job came back after {second - first:.2f} s")


@scenario()
def worker_rejects_and_fails(case: Case) -> None:
    actions = enumerate(["ok", "reject", "fail_once", "fail"])
    misfit = order(4) | {"number": "four"}
    case.backlog([*(order(n, action=action) for n, action in actions), misfit])
    worker = case.worker(concurrency=2, max_attempts=2)
    case.drain(worker)
    expect_equal("jobs begun", sorted(worker.begun), [0, 1, 2, 2, 3, 3])
    expect_equal("jobs done", sorted(worker.done), [0, 2])
    parked = dict(case.parked(worker))
    expect_equal("jobs parked", set(parked), {1, 3, "four"})
    expect("rejected by the handler" in parked[1], f"the reason is {parked[1]!r}")
    expect_equal("leases", len(leases(case)), 7)


@scenario()
def worker_lost_acks(case: Case) -> None:
    case.backlog(orders(range(20)))
    case.proxy.inject(RECEIVE, reply(problem(503)), lose_request)
    case.proxy.inject(ACKS, lose_request, reply(problem(503)), lose_reply)
    worker = case.worker(concurrency=5)
    case.drain(worker)
    expect_equal("jobs begun", sorted(worker.begun), list(range(20)))


@scenario()
def worker_sigterm(case: Case) -> None:
    case.backlog(orders(range(2), millis=4000))
    worker = case.worker(concurrency=3)
    worker.wait_for("begin", 2)
    worker.terminate()
    # Its free place has a poll open, which these may answer.
    case.publish(orders(range(2, 12), millis=4000))
    worker.end()
    expect_equal("jobs done", sorted(worker.done), sorted(worker.begun))
    expect(len(worker.begun) <= 3, f"it went on to begin {worker.begun}")

    left: list[Any] = []

    def take_the_rest() -> bool:
        poll = {"max_events": 20, "wait_seconds": 1, "lease_seconds": 600}
        left.extend(case.bus.call("POST", f"{path}/receive", poll)["items"])
        return len(left) + len(worker.done) >= 12

    path = worker.subscription()
    # Less than a lease, which would bring back a job that was just abandoned.
    wait("the jobs that it did not begin", take_the_rest, 15)
    numbers = [item["event"]["number"] for item in left]
    expect_equal("jobs done or left", sorted(worker.done + numbers), list(range(12)))
    expect_equal("attempts of those left", {item["attempt"] for item in left}, {1})
    expect_equal("jobs not accepted", case.unconsumed(path), len(left))
