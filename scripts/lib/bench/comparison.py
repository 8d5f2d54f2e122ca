"""Runs one load of deliveries on this build and on others, and judges the ratio of their rates."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from harness import HOST, TIMEOUT_S, CheckError, wait_or_fail
from harness.node import Node, fresh_node
from harness.storage import KAFKA

from . import backlog
from .builds import BASELINE
from .driver import Phase
from .figures import NO_PEER, Row, ratio
from .orders import sample, subscriptions
from .setup import Setup
from .stopwatch import DRIVER_BOUND, driver_load, rates_and_costs

RIONI = "Rioni"
ALLOW_LOOPBACK = {"RIONI_WEBHOOK_ALLOW_NETWORK": f"{HOST}/32"}

Candidates = dict[str, Callable[[], Phase]]


@contextmanager
def delivering(node: Node, **delivery: object) -> Iterator[str]:
    """Yields the path of a new queue or webhook on the backlog."""
    with subscriptions(
        node, backlog.NAME, 1, read_from="begin", delivery=delivery
    ) as paths:
        yield paths[0]


def require_settled(node: Node, path: str) -> None:
    def is_drained() -> bool:
        partitions = node.call("GET", f"{path}/stats")["items"][0]["partitions"]
        return not any(each["unconsumed_events"] for each in partitions)

    wait_or_fail("the last events to be settled", TIMEOUT_S, is_drained)
    if node.call("GET", f"{path}/dead-letters")["items"]:
        raise CheckError("an accepted event was parked")


@contextmanager
def releases(
    setup: Setup, count: int, load: Callable[[Node, int], Phase]
) -> Iterator[tuple[Node, Candidates]]:
    """Yields this build's node, and the load on each release. Each has a backlog of its own."""
    builds = [(RIONI, setup.rioni, count)]
    if setup.baseline:
        builds.append((BASELINE, setup.baseline, count // 10))
    with ExitStack() as stack:
        nodes, candidates = [], Candidates()
        for name, binary, events in builds:
            node = stack.enter_context(fresh_node(binary, KAFKA, **ALLOW_LOOPBACK))
            stack.enter_context(backlog.filled(node, sample(setup), events))
            nodes.append(node)
            candidates[name] = partial(load, node, events)
        yield nodes[0], candidates


def against(
    name: str,
    measure: str,
    runs: dict[str, list[Phase]],
    peer: str,
    times: float | None,
) -> Row:
    """The target is so many times the peer's rate. Without the peer, the row has Rioni's rate."""
    rates, costs = rates_and_costs(
        {who: runs[who] for who in (RIONI, peer) if who in runs}
    )
    own = rates[RIONI]
    busy = driver_load(RIONI, rates, costs)
    note = f"The driver used {busy:.0%} of a core"
    note += ", and so bounds the rate." if busy > DRIVER_BOUND else "."
    target = "none" if times is None else f"{times:g} times {peer}"
    if peer not in rates:
        note += "" if times is None else f" {NO_PEER}"
        return Row(
            name, measure, target, own.median, own.unit, None, rates, costs, note
        )
    value = ratio(own, rates[peer])
    holds = None if times is None else value >= times
    return Row(name, measure, target, value, f"times {peer}", holds, rates, costs, note)
