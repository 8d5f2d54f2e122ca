"""Consumes a subscription through faults, and reads a whole log."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from random import Random
from typing import Any

from .node import BROKEN, Node, batches
from .workload import Workload

STREAM = (
    "batch_limit=10&batch_flush_timeout=1&max_uncommitted_events=200&commit_timeout=5"
)
DRAIN_S = 45
Batch = dict[str, Any]


def consume(
    workload: Workload,
    path: str,
    nodes: list[Node],
    on_batch: Callable[[Batch], None],
    on_commit: Callable[[Batch, float, bool], None] | None,
    home: Node | None,
    random: Random,
    query: str = STREAM,
) -> None:
    """Streams from `home`, or else from any node, and commits through any."""

    def commit(batch: Batch, stream: dict[str, str]) -> bool:
        for node in random.sample(nodes, len(nodes)):
            body, sent_at = {"items": [batch["cursor"]]}, workload.history.now()
            reply = workload.attempt(
                node, "POST", f"{path}/cursors", body, headers=stream, timeout=2
            )
            accepted = reply.status in (200, 204)
            if on_commit:
                on_commit(batch, sent_at, accepted)
            if accepted or reply.status == 422:
                return accepted
        return False

    while not workload.stop.wait(0.2):
        node = home or random.choice(nodes)
        with (
            suppress(*BROKEN),
            node.stream(f"{path}/events?{query}", timeout=4) as reply,
        ):
            stream = {"X-Nakadi-StreamId": reply.headers["X-Nakadi-StreamId"]}
            for batch in batches(reply):
                if workload.stop.is_set():
                    return
                if "events" in batch:
                    on_batch(batch)
                    if not commit(batch, stream):
                        break


def is_drained(node: Node, path: str) -> bool:
    reply = node.attempt("GET", f"{path}/stats")
    partitions = reply.json()["items"][0]["partitions"] if reply.status == 200 else [{}]
    return all(each.get("unconsumed_events") == 0 for each in partitions)


def newest_offsets(partitions: list[dict[str, str]]) -> dict[str, str]:
    return {each["partition"]: each["newest_available_offset"] for each in partitions}


def read_log(node: Node, type_path: str, batch_limit: int) -> Iterator[Batch]:
    """Ends early if the node fails, and the checker then reports what is missing."""
    listed = node.attempt("GET", f"{type_path}/partitions", timeout=30)
    newest = newest_offsets(listed.json() if listed.status == 200 else [])
    ends = {p: offset for p, offset in newest.items() if not offset.endswith("--1")}
    if not ends:
        return
    query = (
        f"batch_limit={batch_limit}&batch_flush_timeout=1&stream_keep_alive_limit=10"
    )
    with (
        suppress(*BROKEN),
        node.stream(f"{type_path}/events?{query}", list(ends)) as reply,
    ):
        for batch in batches(reply):
            cursor = batch["cursor"]
            end = ends.get(cursor["partition"])
            if end and "events" in batch:
                yield batch
            # The last offset may be a transaction marker, which only a keep-alive reports.
            if end == cursor["offset"]:
                del ends[cursor["partition"]]
            if not ends:
                return
