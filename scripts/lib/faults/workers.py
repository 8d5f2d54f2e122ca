"""A queue's workers, which accept, release, reject, renew and abandon their leases."""

from random import Random
from typing import Any

from .node import NOT_SENT
from .workload import Workload

MODE = "queue"
DELIVERY = {"mode": "queue", "lease_seconds": 2, "max_attempts": 5}
RECEIVE = {"max_events": 20, "wait_seconds": 1}
# An item of the reply to a receive.
Lease = dict[str, Any]


def work(workload: Workload, random: Random) -> None:
    while not workload.stop.wait(0.1):
        node, sent_at = random.choice(workload.nodes), workload.history.now()
        path = f"{workload.modes[MODE]}/receive"
        reply = workload.attempt(node, "POST", path, RECEIVE, timeout=3)
        leases: list[Lease] = reply.json()["items"] if reply.status == 200 else []
        for lease in leases:
            workload.history.add(
                "delivery",
                **_lease_fields(lease),
                sent_at=sent_at,
                events=[lease["event"]["id"]],
            )
        # No lease is abandoned at the end, so that the queue drains quickly.
        is_unreliable = not workload.stop_publishing.is_set()
        if is_unreliable and random.random() < 0.02:
            # Outlasts the lease, so that another worker may have the events.
            workload.stop_publishing.wait(random.uniform(2, 3))
        elif random.random() < 0.1:
            _acknowledge(workload, [(lease, "renew") for lease in leases], random)
        kept = [each for each in leases if not is_unreliable or random.random() > 0.03]
        _acknowledge(
            workload, [(lease, _action(lease, random)) for lease in kept], random
        )


def _lease_fields(lease: Lease) -> dict[str, object]:
    place = {key: lease["cursor"][key] for key in ("partition", "offset")}
    return {"mode": MODE, "attempt": lease["attempt"]} | place


def _action(lease: Lease, random: Random) -> str:
    if lease["event"]["poison"]:
        # One publisher's poison is rejected, and the other's uses up its attempts.
        return "reject" if lease["event"]["id"].startswith("k0") else "release"
    return "release" if random.random() < 0.05 else "accept"


def _acknowledge(
    workload: Workload, actions: list[tuple[Lease, str]], random: Random
) -> None:
    """Tries one node after another."""
    if not actions:
        return
    items = [{"receipt": lease["receipt"], "action": act} for lease, act in actions]
    for node in random.sample(workload.nodes, len(workload.nodes)):
        path = f"{workload.modes[MODE]}/acks"
        reply = workload.attempt(node, "POST", path, {"items": items}, timeout=2)
        if reply.status == NOT_SENT:
            continue
        answers = reply.json()["items"] if reply.status == 200 else []
        results = {answer["receipt"]: answer["result"] for answer in answers}
        for lease, action in actions:
            result = results.get(lease["receipt"], "unknown")
            workload.history.add(
                "ack", **_lease_fields(lease), action=action, result=result
            )
        if reply.status == 200:
            return
