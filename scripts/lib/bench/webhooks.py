"""Measures webhooks. A run is timed from its first request until its last."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from harness import HOST, free_port, wait_or_fail
from harness.client import JSON, subscription
from harness.node import Node

from . import backlog
from .builds import BASELINE
from .comparison import (
    ALLOW_LOOPBACK,
    against,
    delivering,
    releases,
    require_settled,
)
from .driver import Phase, run_deliveries
from .figures import Row, alternate, figure, ratio
from .orders import sample
from .setup import Setup
from .sizes import PARTITIONS
from .stopwatch import Stopwatch, rates_and_costs

GROWTH = 10
MOST_CPU = 1.5


def _push(setup: Setup, delivery: dict[str, object], node: Node, count: int) -> Phase:
    address, paths = f"{HOST}:{free_port()}", []
    with ExitStack() as stack:

        def subscribe() -> None:
            hook = delivering(
                node, mode="webhook", url=f"http://{address}/0", **delivery
            )
            paths.append(stack.enter_context(hook))

        phase = run_deliveries(
            setup, node.pid, count, "endpoint", address, when_ready=subscribe
        )
        require_settled(node, paths[0])
        return phase


def rates(setup: Setup) -> list[Row]:
    def measure(
        name: str, how: str, count: int, times: int | None, **delivery: object
    ) -> Row:
        with releases(setup, count, partial(_push, setup, delivery)) as (_, loads):
            runs = alternate(setup.rounds, loads)
        return against(name, f"Webhook, {how}", runs, BASELINE, times)

    many, few = setup.sizes.delivered, setup.sizes.delivered_singly
    return [
        measure("webhook-100", "ordered batches of 100", many, 10, batch_limit=100),
        measure("webhook-1", "single events in any order", few, 5, ordering="none"),
        measure("webhook-1-ordered", "single events in order", few, None),
    ]


def _fan_out(setup: Setup, webhooks: int) -> Phase:
    """Each webhook has the default settings, and gets the same few events."""
    address, each = f"{HOST}:{free_port()}", setup.sizes.events_per_webhook
    orders = sample(setup)

    def definition(number: int) -> dict[str, object]:
        delivery = {"mode": "webhook", "url": f"http://{address}/{number}"}
        return subscription(backlog.NAME, consumer_group=str(number), delivery=delivery)

    def have_started() -> bool:
        counters = node.call("GET", "/metrics")["counters"]
        consumers = counters.get(f"nakadi.eventtypes.{backlog.NAME}.consumers", {})
        return bool(consumers.get("count") == webhooks)

    def publish() -> None:
        backlog.publish(node, [(body, JSON) for body in backlog.batches(orders, each)])

    with (
        setup.kafka_node(**ALLOW_LOOPBACK) as node,
        orders.event_type(node, backlog.NAME, PARTITIONS),
    ):
        created = node.call_all(
            [("POST", "/subscriptions", definition(n)) for n in range(webhooks)]
        )
        paths = [f"/subscriptions/{one['id']}" for one in created]
        wait_or_fail("the webhooks to start", 300, have_started)
        arguments = ["endpoint", address, f"--webhooks={webhooks}"]
        # Deliveries begin, and a few may even end, before the publish returns and the
        # driver's lines are read. So the CPU time counts from before the publish.
        watch = Stopwatch(setup, node.pid)
        phase = run_deliveries(
            setup, node.pid, webhooks * each, *arguments, when_ready=publish
        )
        spent = {"gateway": watch.stop(webhooks * each).cpu_us["gateway"]}
        phase = replace(phase, cpu_us=phase.cpu_us | spent)
        require_settled(node, paths[-1])
        node.call_all([("DELETE", path, None) for path in paths])
        return phase


def many(setup: Setup) -> list[Row]:
    few = setup.sizes.scaled_webhooks
    loads = {
        f"{n:,} webhooks": partial(_fan_out, setup, n) for n in (GROWTH * few, few)
    }
    runs = alternate(setup.rounds, loads)
    costs = {
        who: figure((phase.cpu_us["gateway"] for phase in phases), "µs/delivery")
        for who, phases in runs.items()
    }
    value = ratio(*costs.values())
    measure = f"{few:,} to {GROWTH * few:,} webhooks on one type: CPU for each delivery"
    target = f"at most {MOST_CPU} times"
    holds, rates_seen = value <= MOST_CPU, rates_and_costs(runs)[0]
    return [
        Row("scale-webhooks", measure, target, value, "times", holds, costs, rates_seen)
    ]
