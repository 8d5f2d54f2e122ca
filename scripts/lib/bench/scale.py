"""The gateway's CPU for each event, and its memory, when one size grows ten times."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from harness import MIB, say
from harness.client import Request
from harness.node import Node, fresh_node
from harness.storage import EMBEDDED, KAFKA
from harness.usage import cpu_seconds, peak_resident_bytes

from .driver import Load, Run, through
from .figures import Row, alternate, figure, ratio
from .lab import Lab
from .orders import sample, subscriptions
from .sizes import PARTITIONS
from .throughput import warm_broker

# The default limits in docs/configuration.md: request bodies, records waiting for the log,
# the read cache, read-ahead, and four times the buffer of the one stream.
BUDGET_MIB = 256 + 256 + 64 + 64 + 4 * 16

# A node at one size, and a run on it that gives the gateway's microseconds for each event.
Setting = tuple[Node, Callable[[], float]]


def _tenfold(
    lab: Lab,
    name: str,
    what: str,
    size: int,
    prepare: Callable[[int], AbstractContextManager[Setting]],
    note: str,
) -> list[Row]:
    say(f"  preparing {what}")
    with prepare(size * 10) as large, prepare(size) as small:
        settings = {f"{size * 10:,}": large, f"{size:,}": small}
        runs = alternate(lab.rounds, {at: run for at, (_, run) in settings.items()})
        peaks = {
            f"peak memory at {at}": figure([peak_resident_bytes(node.pid) / MIB], "MiB")
            for at, (node, _) in settings.items()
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


def event_types(lab: Lab) -> list[Row]:
    size = lab.sizes.scaled_types
    # One small broker is not made for 10,000 topics.
    return [
        *_event_types(lab, "scale-types", size, EMBEDDED),
        *_event_types(lab, "scale-topics", max(size // 10, 1), KAFKA),
    ]


def _event_types(lab: Lab, name: str, size: int, backend: str) -> list[Row]:
    orders, batch = sample(lab), 10
    bodies = [orders.batch(n, batch) for n in range(len(orders.events) // batch)]

    @contextmanager
    def prepare(count: int) -> Iterator[Setting]:
        names = [f"type-{n}" for n in range(count)]
        load: list[Request] = [
            ("POST", f"/event-types/{names[n % count]}/events", bodies[n % len(bodies)])
            for n in range(lab.sizes.scaled_types * 10)
        ]
        with fresh_node(lab.rioni, backend) as node:

            def run() -> float:
                before = cpu_seconds(node.pid)
                node.call_all(load)
                return 1e6 * (cpu_seconds(node.pid) - before) / (len(load) * batch)

            node.call_all(
                [("POST", "/event-types", orders.definition(n, 1)) for n in names]
            )
            # The first publish to a type is not like the others.
            node.call_all(load[:count])
            yield node, run
            if backend == KAFKA:
                node.call_all([("DELETE", f"/event-types/{n}", None) for n in names])

    place = "Kafka" if backend == KAFKA else "the embedded store"
    note = f"Publishing batches of {batch} to every type in turn, on {place}."
    return _tenfold(lab, name, "event types", size, prepare, note)


def idle_subscriptions(lab: Lab) -> list[Row]:
    warm_broker(lab)
    load = Load(lab.sizes.scale_load)

    @contextmanager
    def prepare(count: int) -> Iterator[Setting]:
        with (
            lab.kafka_node() as node,
            sample(lab).event_type(node, "popular", PARTITIONS),
            subscriptions(node, "popular", count),
        ):
            flag = "--name=popular"
            yield node, lambda: _cost(through(lab, node, load, flag), "publish", "read")

    size = lab.sizes.scaled_subscriptions
    note = "Publishing to and reading a type whose other subscriptions are idle."
    return _tenfold(lab, "scale-subscriptions", "subscriptions", size, prepare, note)


def backlog(lab: Lab) -> list[Row]:
    warm_broker(lab)

    @contextmanager
    def prepare(events: int) -> Iterator[Setting]:
        with lab.kafka_node() as node:
            yield node, lambda: _cost(through(lab, node, Load(events)), "read")

    size = lab.sizes.scaled_backlog
    return _tenfold(
        lab, "scale-backlog", "backlog", size, prepare, "Reading all of it."
    )


def batch_size(lab: Lab) -> list[Row]:
    warm_broker(lab)

    @contextmanager
    def prepare(batch: int) -> Iterator[Setting]:
        load = Load(lab.sizes.scale_load, batch=batch)
        with lab.kafka_node() as node:
            yield node, lambda: _cost(through(lab, node, load), "publish")

    return _tenfold(lab, "scale-batch", "batch size", 100, prepare, "Publishing.")
