"""The gateway's CPU for each event, and its memory, when one size grows ten times."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from harness import MIB, say
from harness.client import Request
from harness.node import Node, fresh_node
from harness.storage import EMBEDDED, KAFKA
from harness.usage import cpu_seconds, peak_resident_bytes

from .driver import Load, Run, run_rioni
from .figures import Row, alternate, figure, ratio
from .orders import sample, subscriptions
from .setup import Setup
from .sizes import PARTITIONS
from .throughput import warm_broker

# The default limits in docs/configuration.md: request bodies, records waiting for the log,
# the read cache, read-ahead, and four times the buffer of the one stream.
BUDGET_MIB = 256 + 256 + 64 + 64 + 4 * 16

# A node at one size, and a function that returns its CPU microseconds for each event.
Case = tuple[Node, Callable[[], float]]


def _tenfold(
    setup: Setup,
    name: str,
    what: str,
    size: int,
    prepare: Callable[[int], AbstractContextManager[Case]],
    note: str,
) -> list[Row]:
    say(f"  preparing {what}")
    with prepare(size * 10) as large, prepare(size) as small:
        cases = {f"{size * 10:,}": large, f"{size:,}": small}
        for _, run in [large, small] * setup.sizes.warm_ups:
            run()
        runs = alternate(setup.rounds, {at: run for at, (_, run) in cases.items()})
        peaks = {
            f"peak memory at {at}": figure([peak_resident_bytes(node.pid) / MIB], "MiB")
            for at, (node, _) in cases.items()
        }
    costs = {f"at {at}": figure(each, "µs/event") for at, each in runs.items()}
    value = ratio(*costs.values())
    peak = max(each.max for each in peaks.values())
    row = Row(
        name,
        f"Ten times the {what} ({size:,} to {size * 10:,})",
        f"cost per event within 1.2 times; memory within {BUDGET_MIB} MiB",
        value,
        "times the cost",
        value <= 1.2 and peak <= BUDGET_MIB,
        costs,
        peaks,
        f"Peak memory {peak:,.0f} MiB. {note}",
    )
    return [row]


def _cost(run: Run, *phases: str) -> float:
    return sum(run[phase].cpu_us["gateway"] for phase in phases)


def event_types(setup: Setup) -> list[Row]:
    size = setup.sizes.scaled_types
    # One small broker is not made for 10,000 topics.
    return [
        *_event_types(setup, "scale-types", size, EMBEDDED),
        *_event_types(setup, "scale-topics", max(size // 10, 1), KAFKA),
    ]


def _event_types(setup: Setup, name: str, size: int, backend: str) -> list[Row]:
    orders, batch = sample(setup), 10
    bodies = [orders.batch(n, batch) for n in range(len(orders.events) // batch)]

    @contextmanager
    def prepare(count: int) -> Iterator[Case]:
        names = [f"type-{n}" for n in range(count)]
        load: list[Request] = [
            ("POST", f"/event-types/{names[n % count]}/events", bodies[n % len(bodies)])
            for n in range(setup.sizes.scaled_types * 10)
        ]
        with fresh_node(setup.rioni, backend) as node:

            def run() -> float:
                before = cpu_seconds(node.pid)
                node.call_all(load)
                return 1e6 * (cpu_seconds(node.pid) - before) / (len(load) * batch)

            node.call_all(
                [("POST", "/event-types", orders.definition(n, 1)) for n in names]
            )
            # The first publish to a type costs more, so it is not measured.
            node.call_all(load[:count])
            yield node, run
            if backend == KAFKA:
                node.call_all([("DELETE", f"/event-types/{n}", None) for n in names])

    place = "Kafka" if backend == KAFKA else "the embedded store"
    note = f"Publishing batches of {batch} to every type in turn, on {place}."
    return _tenfold(setup, name, "event types", size, prepare, note)


def idle_subscriptions(setup: Setup) -> list[Row]:
    warm_broker(setup)
    load = Load(setup.sizes.scale_load)

    @contextmanager
    def prepare(count: int) -> Iterator[Case]:
        with (
            setup.kafka_node() as node,
            sample(setup).event_type(node, "popular", PARTITIONS),
            subscriptions(node, "popular", count),
        ):
            flag = "--name=popular"
            yield (
                node,
                lambda: _cost(run_rioni(setup, node, load, flag), "publish", "read"),
            )

    size = setup.sizes.scaled_subscriptions
    note = "Publishing to and reading a type whose other subscriptions are idle."
    return _tenfold(setup, "scale-subscriptions", "subscriptions", size, prepare, note)


def backlog(setup: Setup) -> list[Row]:
    warm_broker(setup)

    @contextmanager
    def prepare(events: int) -> Iterator[Case]:
        with setup.kafka_node() as node:
            yield node, lambda: _cost(run_rioni(setup, node, Load(events)), "read")

    size = setup.sizes.scaled_backlog
    return _tenfold(
        setup, "scale-backlog", "backlog", size, prepare, "Reading all of it."
    )


def batch_size(setup: Setup) -> list[Row]:
    warm_broker(setup)

    @contextmanager
    def prepare(batch: int) -> Iterator[Case]:
        load = Load(setup.sizes.scale_load, batch=batch)
        with setup.kafka_node() as node:
            yield node, lambda: _cost(run_rioni(setup, node, load), "publish")

    return _tenfold(setup, "scale-batch", "batch size", 100, prepare, "Publishing.")
