"""A queue's workers, which accept, release, reject, renew, defer and abandon their leases."""

from random import Random
from typing import Any

from .node import NOT_SENT
from .orders import seconds_early
from .workload import Workload

PLAIN, BY_KEY = "queue", "jobs"
SCHEDULED = {"ordering": "key", "ordering_key": "customer", "not_before": "run_at"}
_QUEUE = {"mode": "queue", "lease_seconds": 2, "max_attempts": 5}
# The small window makes events wait behind their keys after each fault.
DELIVERIES = {PLAIN: _QUEUE, BY_KEY: _QUEUE | SCHEDULED | {"max_open_events": 200}}
DEFER_S = 1
RECEIVE = {"max_events": 50, "wait_seconds": 1}
# An item of the reply to a receive.
Lease = dict[str, Any]


def work(workload: Workload, mode: str, random: Random) -> None:
    # An abandoned lease holds up its key, and must leave that time for its other events.
    pause_s, abandoned = (0.1, 0.03) if mode == PLAIN else (0.04, 0.005)
    while not workload.stop.wait(pause_s / workload.load):
        node, sent_at = random.choice(workload.nodes), workload.history.now()
        path = f"{workload.modes[mode]}/receive"
        reply = workload.attempt(node, "POST", path, RECEIVE, timeout=3)
        leases: list[Lease] = reply.json()["items"] if reply.status == 200 else []
        for lease in leases:
            workload.history.add(
                "delivery",
                **_lease_fields(mode, lease),
                sent_at=sent_at,
                early_s=seconds_early(lease["event"]),
                events=[lease["event"]["id"]],
            )
        # No lease is abandoned at the end, so that the queue drains quickly.
        is_unreliable = not workload.stop_publishing.is_set()
        if is_unreliable and leases and random.random() < abandoned * 2 / 3:
            # Outlasts the lease, so that another worker may have the events.
            workload.stop_publishing.wait(random.uniform(2, 3))
        elif random.random() < 0.1:
            _acknowledge(workload, mode, [(lease, "renew") for lease in leases], random)
        kept = [
            each for each in leases if not is_unreliable or random.random() > abandoned
        ]
        may_defer = workload.is_upgraded.is_set()
        actions = [(lease, _action(lease, random, may_defer)) for lease in kept]
        _acknowledge(workload, mode, actions, random)


def _lease_fields(mode: str, lease: Lease) -> dict[str, object]:
    place = {key: lease["cursor"][key] for key in ("partition", "offset")}
    return {
        "mode": mode,
        "attempt": lease["attempt"],
        "receipt": lease["receipt"],
    } | place


def _action(lease: Lease, random: Random, may_defer: bool) -> str:
    if lease["event"]["poison"]:
        # One publisher's poison is rejected, and the other's uses up its attempts.
        return "reject" if lease["event"]["id"].startswith("k0") else "release"
    return random.choices(
        ["accept", "release", "defer"], [93, 5, 2 if may_defer else 0]
    )[0]


def _acknowledge(
    workload: Workload, mode: str, actions: list[tuple[Lease, str]], random: Random
) -> None:
    """Tries one node after another."""
    if not actions:
        return
    items = [
        {"receipt": lease["receipt"], "action": action}
        | ({"seconds": DEFER_S} if action == "defer" else {})
        for lease, action in actions
    ]
    for node in random.sample(workload.nodes, len(workload.nodes)):
        path = f"{workload.modes[mode]}/acks"
        sent_at = workload.history.now()
        reply = workload.attempt(node, "POST", path, {"items": items}, timeout=2)
        if reply.status == NOT_SENT:
            continue
        answers = reply.json()["items"] if reply.status == 200 else []
        results = {answer["receipt"]: answer["result"] for answer in answers}
        for lease, action in actions:
            result = results.get(lease["receipt"], "unknown")
            workload.history.add(
                "ack",
                **_lease_fields(mode, lease),
                sent_at=sent_at,
                action=action,
                result=result,
            )
        if reply.status == 200:
            return
