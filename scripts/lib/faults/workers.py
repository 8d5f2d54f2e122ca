"""A queue's workers, which accept, release, reject, renew and abandon their leases."""

from random import Random
from typing import Any

from .crew import Crew
from .node import NOT_SENT

MODE = "queue"
DELIVERY = {"mode": "queue", "lease_seconds": 2, "max_attempts": 5}
RECEIVE = {"max_events": 20, "wait_seconds": 1}
# An item of the reply to a receive.
Lease = dict[str, Any]


def work(crew: Crew, random: Random) -> None:
    while not crew.stop.wait(0.1):
        node, sent_at = random.choice(crew.nodes), crew.history.now()
        path = f"{crew.modes[MODE]}/receive"
        reply = crew.attempt(node, "POST", path, RECEIVE, timeout=3)
        leases: list[Lease] = reply.json()["items"] if reply.status == 200 else []
        for lease in leases:
            crew.history.add(
                "delivery",
                **_facts(lease),
                sent_at=sent_at,
                events=[lease["event"]["id"]],
            )
        # At the end, nobody should have to wait for a lease to run out.
        is_careless = not crew.stop_publishing.is_set()
        if is_careless and random.random() < 0.02:
            # So late that the events may be another worker's by now.
            crew.stop_publishing.wait(random.uniform(2, 3))
        elif random.random() < 0.1:
            _acknowledge(crew, [(lease, "renew") for lease in leases], random)
        kept = [each for each in leases if not is_careless or random.random() > 0.03]
        _acknowledge(crew, [(lease, _action(lease, random)) for lease in kept], random)


def _facts(lease: Lease) -> dict[str, object]:
    place = {key: lease["cursor"][key] for key in ("partition", "offset")}
    return {"mode": MODE, "attempt": lease["attempt"]} | place


def _action(lease: Lease, random: Random) -> str:
    if lease["event"]["poison"]:
        # One publisher's poison is rejected, and the other's uses up its attempts.
        return "reject" if lease["event"]["id"].startswith("k0") else "release"
    return "release" if random.random() < 0.05 else "accept"


def _acknowledge(crew: Crew, actions: list[tuple[Lease, str]], random: Random) -> None:
    """Tries one node after another."""
    if not actions:
        return
    items = [{"receipt": lease["receipt"], "action": act} for lease, act in actions]
    for node in random.sample(crew.nodes, len(crew.nodes)):
        path = f"{crew.modes[MODE]}/acks"
        reply = crew.attempt(node, "POST", path, {"items": items}, timeout=2)
        if reply.status == NOT_SENT:
            continue
        answers = reply.json()["items"] if reply.status == 200 else []
        results = {answer["receipt"]: answer["result"] for answer in answers}
        for lease, action in actions:
            result = results.get(lease["receipt"], "unknown")
            crew.history.add("ack", **_facts(lease), action=action, result=result)
        if reply.status == 200:
            return
