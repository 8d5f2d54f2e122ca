"""Sets Rioni beside other HTTP gateways. One driver gives each the same events in turn."""

from dataclasses import dataclass
from functools import cache, partial

from harness import MIB, say
from harness.node import Node
from harness.usage import peak_resident_bytes

from .driver import Phase
from .figures import Row, alternate, figure, ratio
from .gateway import BRIDGE, NAKADI, Gateway
from .gateway_loads import through_bridge, through_nakadi_api
from .setup import Setup
from .stopwatch import CPU_MEASURE, per_cpu_second

RIONI = "Rioni"
SUFFIXES = {NAKADI: "nakadi", BRIDGE: "bridge"}
LEAST = 2
# By the row and the peer.
HIGHER = {("cpu-100", NAKADI): 10}
MOST_MEMORY = 0.2

# A peer's process outlives the rounds, so it is warmed only once.
_warm: set[Gateway] = set()


@dataclass(frozen=True)
class Round:
    # By the name of the row.
    phases: dict[str, Phase]
    peak_mib: float


def _run(setup: Setup, node: Node, gateway: Gateway) -> Round:
    if gateway.name == BRIDGE:
        trip = partial(through_bridge, setup, node, gateway)
    else:
        trip = partial(through_nakadi_api, setup, gateway)
    batches = trip(setup.sizes.peer, 100)
    singles = trip(setup.sizes.peer_singles, 1)
    phases = {
        "cpu-100": batches.publish,
        "cpu-1": singles.publish,
        "read-cpu": batches.read,
    }
    return Round(phases, peak_resident_bytes(gateway.pid) / MIB)


@cache
def _run_rounds(setup: Setup) -> dict[str, list[Round]]:
    with setup.kafka_node() as node:
        own = Gateway(RIONI, node.port, node.pid)
        for gateway in (own, *setup.peers):
            if gateway not in _warm:
                say(f"  warming {gateway.name}")
                for _ in range(1 if gateway is own else setup.sizes.jvm_warm_ups):
                    _run(setup, node, gateway)
        _warm.update(setup.peers)
        loads = {g.name: partial(_run, setup, node, g) for g in (own, *setup.peers)}
        return alternate(setup.rounds, loads)


def target(name: str) -> str:
    """What a row would be judged by, if a peer ran."""
    higher = [f"{n} times {peer}" for (row, peer), n in HIGHER.items() if row == name]
    return "; ".join([f"{LEAST} times the peer", *higher])


def cpu(setup: Setup, name: str, measure: str) -> list[Row]:
    rows = []
    for peer in setup.peers:
        figures = {
            who: per_cpu_second(each.phases[name] for each in _run_rounds(setup)[who])
            for who in (RIONI, peer.name)
        }
        own_name = f"{name}-{SUFFIXES[peer.name]}"
        value, least = ratio(*figures.values()), HIGHER.get((name, peer.name), LEAST)
        unit = f"times {peer.name}"
        title = f"{measure}, beside {peer.name}: {CPU_MEASURE}"
        target = f"at least {least} {unit}"
        rows.append(Row(own_name, title, target, value, unit, value >= least, figures))
    return rows


def memory(setup: Setup) -> list[Row]:
    rows = []
    for peer in setup.peers:
        peaks = {
            who: figure((each.peak_mib for each in _run_rounds(setup)[who]), "MiB")
            for who in (RIONI, peer.name)
        }
        value, unit = ratio(*peaks.values()), f"of that of {peer.name}"
        rows.append(
            Row(
                f"memory-{SUFFIXES[peer.name]}",
                f"Peak resident memory at full load, beside {peer.name}",
                f"at most {MOST_MEMORY} {unit}",
                value,
                unit,
                value <= MOST_MEMORY,
                peaks,
                note="Each peak is since the start of the process.",
            )
        )
    return rows
