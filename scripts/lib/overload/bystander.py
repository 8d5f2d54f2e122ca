"""A consumer that commits at a steady pace, whatever the node's other tenants do."""

import asyncio
import json
import math
import time
from collections import Counter
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from harness import CheckError
from harness.client import encode
from harness.node import Node
from harness.raw_http import head, request

from . import Finding
from .client import LoadClient, Outcome

COMMITS_PER_SECOND = 20
# Enough for ten minutes, after which the last cursor is sent again.
EVENTS = 12_000
MAX_P99_S = 1.0


def publish(node: Node, name: str, count: int) -> None:
    for start in range(0, count, 1000):
        events = [{"n": n} for n in range(start, min(start + 1000, count))]
        node.call("POST", f"/event-types/{name}/events", events)


@dataclass(frozen=True)
class Consumer:
    """An open stream that has been sent all its events, and has committed none."""

    path: str
    stream_id: str
    cursors: list[Any]

    def commit(self, number: int) -> bytes:
        body = encode({"items": [self.cursors[min(number, len(self.cursors) - 1)]]})
        line = f"POST {self.path}/cursors"
        return request(line, body, f"X-Nakadi-StreamId: {self.stream_id}")


@contextmanager
def consumer(node: Node, name: str, events: int) -> Iterator[Consumer]:
    node.create_event_type(name)
    publish(node, name, events)
    path = node.subscribe(name, consumer_group=name)
    query = f"max_uncommitted_events={events}&commit_timeout=3600"
    with node.stream(f"{path}/events?{query}") as stream:
        cursors = [json.loads(stream.readline())["cursor"] for _ in range(events)]
        yield Consumer(path, stream.headers["X-Nakadi-StreamId"], cursors)


def _judge(commits: list[Outcome], probes: list[Outcome]) -> list[Finding]:
    statuses = Counter(commit.status for commit in commits)
    times = sorted(commit.seconds for commit in commits)
    median, p99 = (times[math.ceil(len(times) * share) - 1] for share in (0.5, 0.99))
    ready = sum(probe.is_timely for probe in probes)
    return [
        (
            f"the bystander's commits by status (0 is none): {dict(sorted(statuses.items()))}",
            # 200 means that a later commit arrived first.
            statuses.keys() <= {200, 204},
        ),
        (
            (
                f"their time: median {median * 1000:,.0f} ms, p99 {p99 * 1000:,.0f} ms "
                f"(at most {MAX_P99_S * 1000:,.0f}), slowest {times[-1] * 1000:,.0f} ms"
            ),
            p99 <= MAX_P99_S,
        ),
        (f"/ready is 200 for {ready} of {len(probes)} probes", ready == len(probes)),
    ]


async def run_with_bystander(
    node: Node, neighbour: Coroutine[Any, Any, list[Finding]]
) -> list[Finding]:
    """No commit waits for the one before it, so a stall counts for as long as it lasts."""
    client = LoadClient(node.port)
    commits: list[asyncio.Task[Outcome]] = []
    probes: list[asyncio.Task[Outcome]] = []
    with consumer(node, "bystander", EVENTS) as bystander:
        start, neighbour_task = time.monotonic(), asyncio.create_task(neighbour)
        while not neighbour_task.done():
            if len(commits) % COMMITS_PER_SECOND == 0:
                probes.append(asyncio.create_task(client.send(head("GET /ready"))))
            commit = bystander.commit(len(commits))
            commits.append(asyncio.create_task(client.send(commit)))
            due = start + len(commits) / COMMITS_PER_SECOND
            await asyncio.sleep(due - time.monotonic())
        judged = _judge(await asyncio.gather(*commits), await asyncio.gather(*probes))
    client.close()
    try:
        return neighbour_task.result() + judged
    except (CheckError, OSError) as error:
        return [(f"the neighbour's own work failed: {error}", False), *judged]
