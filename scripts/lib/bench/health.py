"""Measures the list of subscriptions by health, when there are many and all are behind."""

import time
from contextlib import ExitStack

from harness import CheckError
from harness.node import Node

from .figures import Row, figure
from .orders import sample, subscriptions
from .setup import Setup
from .sizes import PARTITIONS

EACH_TYPE = 100
QUICK_MS = 1000


def _timed_ms(node: Node, query: str, items: int) -> float:
    started = time.perf_counter()
    page = node.call("GET", f"/subscriptions?{query}")
    elapsed = time.perf_counter() - started
    states = {item["health"]["state"] for item in page["items"]}
    if len(page["items"]) != items or "not_checked" in states:
        raise CheckError(f"{query} gave {len(page['items'])} in the states {states}")
    return 1000 * elapsed


def _anew_ms(node: Node) -> float:
    """A subscription that no measurement has seen makes the node measure all again."""
    with subscriptions(node, "listed-0", 1, owning_application="new"):
        return _timed_ms(node, "show_health=true&owning_application=new", 1)


def listing(setup: Setup) -> list[Row]:
    count, orders = 10 * setup.sizes.scaled_subscriptions, sample(setup)
    with setup.kafka_node() as node, ExitStack() as made:
        for first in range(0, count, EACH_TYPE):
            name, own = f"listed-{first}", min(EACH_TYPE, count - first)
            made.enter_context(orders.event_type(node, name, PARTITIONS))
            paths = made.enter_context(subscriptions(node, name, own))
            node.call_all([("PATCH", f"{p}/cursors", {"items": []}) for p in paths])
            node.call("POST", f"/event-types/{name}/events", orders.batch(0, 100))
        search = "sort=health&search=GROUP-&state=unattended&limit=5"
        _timed_ms(node, search, 5)
        anew = figure([_anew_ms(node) for _ in setup.rounds], "ms")
        again = figure([_timed_ms(node, search, 5) for _ in setup.rounds], "ms")
    measure = f"Listing {count:,} subscriptions of {PARTITIONS} partitions by health"
    spread = {"measured anew": anew, "searched again": again}
    holds = anew.median <= QUICK_MS
    return [Row("health", measure, "1 second", anew.median, "ms", holds, spread)]
