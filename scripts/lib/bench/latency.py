"""The time from publish to receipt at a fixed rate, and a node's memory under that load."""

from dataclasses import replace
from functools import cache

from harness import MIB
from harness.usage import peak_resident_bytes

from . import gateway_rows
from .driver import Load, Phase, run_bare, run_rioni
from .figures import NO_PEER, Row, alternate, figure, ratio
from .setup import Setup
from .sizes import RATE
from .throughput import warm_broker


@cache
def _run_rounds(setup: Setup) -> tuple[dict[str, list[Phase]], list[float]]:
    warm_broker(setup)
    load = Load(setup.sizes.live, batch=1, rate=RATE)
    warm_up = replace(load, events=load.events // 5)
    peaks = []

    def rioni() -> Phase:
        with setup.kafka_node() as node:
            run_rioni(setup, node, warm_up)
            live = run_rioni(setup, node, load)["live"]
            peaks.append(peak_resident_bytes(node.pid) / MIB)
            return live

    def limit() -> Phase:
        run_bare(setup, warm_up)
        return run_bare(setup, load)["live"]

    return alternate(setup.rounds, {"Rioni": rioni, "limit": limit}), peaks


def latency(setup: Setup) -> list[Row]:
    runs, _ = _run_rounds(setup)
    p99 = {who: figure((run.p99_ms for run in runs[who]), "ms") for who in runs}
    p50 = {f"{who}, p50": figure((r.p50_ms for r in runs[who]), "ms") for who in runs}
    value = ratio(p99["Rioni"], p99["limit"])
    measure = f"Publish to receipt at {RATE:,} events a second, p99"
    unit = "times the limit's"
    target = f"at most 2 {unit}"
    return [Row("latency", measure, target, value, unit, value <= 2, p99, p50)]


def memory(setup: Setup) -> list[Row]:
    peak = figure(_run_rounds(setup)[1], "MiB")
    measure = f"Peak resident memory at {RATE:,} events a second"
    target = "a fifth of the peer's"
    own = {"Rioni": peak}
    row = Row("memory", measure, "none", peak.median, "MiB", None, own)
    if setup.peers:
        return [row, *gateway_rows.memory(setup)]
    return [replace(row, target=target, note=NO_PEER)]
