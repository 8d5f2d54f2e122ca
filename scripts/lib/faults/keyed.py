"""Publishers that repeat a batch under its Idempotency-Key, on any node, until it is settled."""

import itertools
import re
import time
from random import Random

from .node import Node
from .orders import TYPE_PATH, order, outcomes
from .workload import Workload

POISON_EVERY = 250
REPEAT_EVERY = 5
# These send to one node at the same moment, so that their batches are written together.
VOLLEY = [f"v{number}" for number in range(6)]
VOLLEY_S = 1
GROUPED = re.compile(rb"^rioni_grouped_batches_total\S* (\d+)", re.MULTILINE)


def publish_with_keys(workload: Workload, publisher: str, random: Random) -> None:
    numbers, volley_s = itertools.count(), VOLLEY_S / workload.load
    in_volley = publisher in VOLLEY
    # Eight poison events at the start would hold up every partition of the ordered webhook.
    poisoned = 10 * (1 + VOLLEY.index(publisher)) if in_volley else 0
    for batch in itertools.count():
        volley = int(time.monotonic() / volley_s) + 1
        pause = (
            volley * volley_s - time.monotonic() if in_volley else 0.2 / workload.load
        )
        if workload.stop_publishing.wait(pause):
            return
        nodes = workload.nodes
        node = nodes[volley % len(nodes)] if in_volley else random.choice(nodes)
        is_asked = not in_volley and workload.wants_poison.is_set()
        if is_asked:
            workload.wants_poison.clear()
        events = [
            order(
                f"{publisher}-{number}",
                poison=is_asked or number % POISON_EVERY == poisoned,
            )
            for number in itertools.islice(
                numbers, random.randint(1, 2 if in_volley else 8)
            )
        ]
        # Some batches are sent again after their 200, as if the reply had been lost.
        for _ in range(2 if batch % REPEAT_EVERY == 0 else 1):
            while not _attempt(
                workload, node, publisher, f"{publisher}-{batch}", events, random
            ):
                node = random.choice(nodes)
                if workload.stop.wait(0.2):
                    return
            node = random.choice(nodes)


def watch_groups(workload: Workload, random: Random) -> None:
    """Records each rise of a node's count of grouped batches. A restart sets it back."""
    counts = [0] * len(workload.nodes)
    while not workload.stop.wait(VOLLEY_S):
        index = random.randrange(len(counts))
        reply = workload.attempt(
            workload.nodes[index],
            "GET",
            "/metrics",
            headers={"Accept": "application/openmetrics-text"},
            timeout=2,
        )
        if reply.status == 200:
            count = sum(map(int, GROUPED.findall(reply.content)))
            if count > counts[index]:
                workload.history.add("grouped", batches=count - counts[index])
            counts[index] = count


def _attempt(
    workload: Workload,
    node: Node,
    publisher: str,
    key: str,
    events: list[dict[str, object]],
    random: Random,
) -> bool:
    sent_at = workload.history.now()
    reply = workload.attempt(
        node,
        "POST",
        f"{TYPE_PATH}/events",
        events,
        headers={"Idempotency-Key": key},
        # A short timeout makes the repeat overlap a first attempt that is running or paused.
        timeout=0.005 if random.random() < 0.1 else 2,
    )
    workload.history.add(
        "keyed",
        publisher=publisher,
        key=key,
        sent_at=sent_at,
        status=reply.status,
        events=[event["id"] for event in events],
        outcomes=outcomes(reply, len(events)),
    )
    # A 410 means that the outcome is unknown for good, so a repeat is pointless.
    return reply.status in (200, 410)
