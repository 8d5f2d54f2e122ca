"""Events a second and for each CPU-second: on Kafka, on the embedded log, and without Rioni."""

from collections.abc import Callable
from functools import cache

from harness import say
from harness.node import serve

from .driver import Load, Run, bare, through
from .figures import NO_PEER, Figure, Row, alternate, figure, ratio
from .lab import Lab


@cache
def warm_broker(lab: Lab) -> None:
    """The JVM compiles its paths for large and small requests only once they are used."""
    say("  warming the broker")
    bare(lab, Load(lab.sizes.throughput))
    bare(lab, Load(lab.sizes.singles, batch=1))


@cache
def _contest(lab: Lab) -> dict[str, list[Run]]:
    warm_broker(lab)
    load = Load(lab.sizes.throughput)
    singles = Load(lab.sizes.singles, batch=1)

    def embedded() -> Run:
        # A new node each time gives the disk space back.
        with lab.embedded_node() as fresh:
            return through(lab, fresh, load)

    with lab.kafka_node() as node:
        through(lab, node, Load(load.events // 4))
        contestants: dict[str, Callable[[], Run]] = {
            "Rioni": lambda: through(lab, node, load, "--read=subscription"),
            "limit": lambda: bare(lab, load),
            "embedded": embedded,
            "batches of 1": lambda: through(lab, node, singles),
        }
        return alternate(lab.rounds, contestants)


def _rate(runs: list[Run], phase: str) -> Figure:
    return figure((run[phase].events_per_second for run in runs), "events/s")


def _compare(
    runs: dict[str, list[Run]], phase: str, name: str, measure: str, least: float
) -> Row:
    """The first contestant's rate as a share of the second's."""
    rates = {who: _rate(each, phase) for who, each in runs.items()}
    value = ratio(*rates.values())
    costs = {
        f"{who}, CPU of the {process}": figure(
            (run[phase].cpu_us[process] for run in each), "µs/event"
        )
        for who, each in runs.items()
        for process in each[0][phase].cpu_us
    }
    unit = f"of the {list(runs)[1]}"
    target = f"at least {least:g} {unit}"
    return Row(name, measure, target, value, unit, value >= least, rates, costs)


def _for_cpu(runs: list[Run], phase: str, name: str, measure: str) -> Row:
    unit = "events/CPU-s"
    own = figure((1e6 / run[phase].cpu_us["gateway"] for run in runs), unit)
    return Row(
        name,
        f"{measure}: events per CPU-second of the gateway",
        "2 times the peer",
        own.median,
        unit,
        None,
        {"Rioni": own},
        {"Rioni's rate": _rate(runs, phase)},
        NO_PEER,
    )


def _beside_limit(lab: Lab) -> dict[str, list[Run]]:
    return {who: _contest(lab)[who] for who in ("Rioni", "limit")}


def publish(lab: Lab) -> list[Row]:
    measure = "Publish, batches of 100: events a second"
    return [_compare(_beside_limit(lab), "publish", "publish", measure, 0.7)]


def publish_cpu(lab: Lab) -> list[Row]:
    runs = _contest(lab)
    return [
        _for_cpu(runs[who], "publish", f"cpu-{size}", f"Publish, batches of {size}")
        for who, size in (("Rioni", 100), ("batches of 1", 1))
    ]


def read(lab: Lab) -> list[Row]:
    runs = _beside_limit(lab)
    measure = "Subscription read with commits, batches of 500"
    return [
        _compare(runs, "read", "read", f"{measure}: events a second", 0.9),
        _for_cpu(runs["Rioni"], "read", "read-cpu", measure),
    ]


def embedded(lab: Lab) -> list[Row]:
    runs = _contest(lab)
    pair = {"embedded": runs["embedded"], "rate on Kafka": runs["Rioni"]}
    measure = "Embedded log with fsync, batches of 100: events a second"
    return [_compare(pair, "publish", "embedded", measure, 1)]


def commits(lab: Lab) -> list[Row]:
    warm_broker(lab)
    load = Load(lab.sizes.default_stream)
    with lab.kafka_node() as node, serve(lab.rioni, node.settings) as other:
        flags = ("--read=subscription", "--default-stream")
        elsewhere = f"--commit-url={other.url}"
        runs = alternate(
            lab.rounds,
            {
                "two nodes": lambda: through(lab, node, load, *flags, elsewhere),
                "rate on one node": lambda: through(lab, node, load, *flags),
            },
        )
    measure = "Default stream parameters, commits sent to another node: events a second"
    return [_compare(runs, "read", "commits", measure, 0.5)]
