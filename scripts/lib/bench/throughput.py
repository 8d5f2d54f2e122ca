"""Events a second and for each CPU-second: on Kafka, on the embedded log, and without Rioni."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from harness import say
from harness.node import serve

from . import gateway_rows
from .driver import Load, Run, run_bare, run_rioni
from .figures import NO_PEER, Figure, Row, alternate, figure, ratio
from .setup import Setup
from .stopwatch import cpu_row, rates_and_costs


def warm_broker(setup: Setup) -> None:
    _warm_broker(setup.common)


@cache
def _warm_broker(setup: Setup) -> None:
    """The JVM compiles its paths for large and small requests only once they are used."""
    say("  warming the broker")
    run_bare(setup, Load(setup.sizes.throughput))
    run_bare(setup, Load(setup.sizes.singles, batch=1))


@cache
def _run_rounds(setup: Setup) -> dict[str, list[Run]]:
    warm_broker(setup)
    load = Load(setup.sizes.throughput)
    singles = Load(setup.sizes.singles, batch=1)

    def embedded() -> Run:
        # A new node each time gives the disk space back.
        with setup.embedded_node() as fresh:
            return run_rioni(setup, fresh, load)

    with setup.kafka_node() as node:
        run_rioni(setup, node, Load(load.events // 4))
        for _ in range(setup.sizes.warm_ups):
            run_rioni(setup, node, replace(singles, events=singles.events // 4))
        candidates: dict[str, Callable[[], Run]] = {
            "Rioni": lambda: run_rioni(setup, node, load, "--read=subscription"),
            "limit": lambda: run_bare(setup, load),
            "embedded": embedded,
            "batches of 1": lambda: run_rioni(setup, node, singles),
        }
        return alternate(setup.rounds, candidates)


def _rate(runs: list[Run], phase: str) -> Figure:
    return figure((run[phase].events_per_second for run in runs), "events/s")


def _compare(
    runs: dict[str, list[Run]], phase: str, name: str, measure: str, least: float
) -> Row:
    """Reports the first candidate's rate as a share of the second's."""
    phases = {who: [run[phase] for run in each] for who, each in runs.items()}
    rates, costs = rates_and_costs(phases)
    value = ratio(*rates.values())
    unit = f"of the {list(runs)[1]}"
    target = f"at least {least:g} {unit}"
    return Row(name, measure, target, value, unit, value >= least, rates, costs)


def _cpu_rows(
    setup: Setup, runs: list[Run], phase: str, name: str, measure: str
) -> list[Row]:
    own = cpu_row(name, measure, [run[phase] for run in runs])
    own = replace(own, parts={"Rioni's rate": _rate(runs, phase)})
    if setup.peers:
        return [own, *gateway_rows.cpu(setup, name, measure)]
    return [replace(own, target=gateway_rows.target(name), note=NO_PEER)]


def _rioni_and_limit(setup: Setup) -> dict[str, list[Run]]:
    return {who: _run_rounds(setup)[who] for who in ("Rioni", "limit")}


def publish(setup: Setup) -> list[Row]:
    measure = "Publish, batches of 100: events a second"
    return [_compare(_rioni_and_limit(setup), "publish", "publish", measure, 0.6)]


def publish_cpu(setup: Setup) -> list[Row]:
    runs = _run_rounds(setup)
    return [
        *_cpu_rows(
            setup, runs["Rioni"], "publish", "cpu-100", "Publish, batches of 100"
        ),
        *_cpu_rows(
            setup, runs["batches of 1"], "publish", "cpu-1", "Publish, batches of 1"
        ),
    ]


def read(setup: Setup) -> list[Row]:
    runs = _rioni_and_limit(setup)
    measure = "Subscription read with commits, batches of 500"
    return [
        _compare(runs, "read", "read", f"{measure}: events a second", 0.75),
        *_cpu_rows(setup, runs["Rioni"], "read", "read-cpu", measure),
    ]


def embedded(setup: Setup) -> list[Row]:
    runs = _run_rounds(setup)
    pair = {"embedded": runs["embedded"], "rate on Kafka": runs["Rioni"]}
    measure = "Embedded log with fsync, batches of 100: events a second"
    return [_compare(pair, "publish", "embedded", measure, 1)]


def commits(setup: Setup) -> list[Row]:
    warm_broker(setup)
    load = Load(setup.sizes.default_stream)
    with setup.kafka_node() as node, serve(setup.rioni, node.settings) as other:
        flags = ("--read=subscription", "--default-stream")
        elsewhere = f"--commit-url={other.url}"
        warm_up = Load(load.events // 4)
        for _ in range(setup.sizes.warm_ups):
            run_rioni(setup, node, warm_up, *flags, elsewhere)
        runs = alternate(
            setup.rounds,
            {
                "two nodes": lambda: run_rioni(setup, node, load, *flags, elsewhere),
                "rate on one node": lambda: run_rioni(setup, node, load, *flags),
            },
        )
    measure = "Default stream parameters, commits sent to another node: events a second"
    return [_compare(runs, "read", "commits", measure, 0.5)]
