"""Publishers that repeat a batch under its Idempotency-Key, on any node, until it is settled."""

import itertools
from random import Random

from .orders import TYPE_PATH, order, outcomes
from .workload import Workload

POISON_EVERY = 250
REPEAT_EVERY = 5


def publish_with_keys(workload: Workload, publisher: str, random: Random) -> None:
    numbers = itertools.count()
    for batch in itertools.count():
        if workload.stop_publishing.wait(0.2):
            return
        events = [
            order(f"{publisher}-{number}", poison=number % POISON_EVERY == 0)
            for number in itertools.islice(numbers, random.randint(1, 8))
        ]
        # Some batches are sent again after their 200, as if the reply had been lost.
        for _ in range(2 if batch % REPEAT_EVERY == 0 else 1):
            while not _attempt(
                workload, publisher, f"{publisher}-{batch}", events, random
            ):
                if workload.stop.wait(0.2):
                    return


def _attempt(
    workload: Workload,
    publisher: str,
    key: str,
    events: list[dict[str, object]],
    random: Random,
) -> bool:
    sent_at = workload.history.now()
    reply = workload.attempt(
        random.choice(workload.nodes),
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
