"""Times a load that this process drives, and makes a row of its rounds."""

import os
import time
from collections.abc import Iterable

from harness.usage import cpu_seconds

from .driver import Phase
from .figures import Figure, Row, figure, ratio
from .setup import Setup

# Each driver runs one thread at a time, so above this share of a core it sets the pace.
DRIVER_BOUND = 0.7
CPU_MEASURE = "events per CPU-second of the gateway"


class Stopwatch:
    def __init__(self, setup: Setup, pid: int) -> None:
        self._pids = {"gateway": pid, "driver": os.getpid()}
        if setup.broker_pid:
            self._pids["broker"] = setup.broker_pid
        self._cpu = {who: cpu_seconds(pid) for who, pid in self._pids.items()}
        self._started = time.monotonic()

    def stop(self, events: int) -> Phase:
        rate = events / (time.monotonic() - self._started)
        spent = {
            who: 1e6 * (cpu_seconds(pid) - self._cpu[who]) / events
            for who, pid in self._pids.items()
        }
        return Phase(rate, None, None, spent)


def rates_and_costs(
    runs: dict[str, list[Phase]],
) -> tuple[dict[str, Figure], dict[str, Figure]]:
    rates = {
        who: figure((phase.events_per_second for phase in phases), "events/s")
        for who, phases in runs.items()
    }
    costs = {
        f"{who}, CPU of the {process}": figure(
            (phase.cpu_us[process] for phase in phases), "µs/event"
        )
        for who, phases in runs.items()
        for process in phases[0].cpu_us
    }
    return rates, costs


def driver_load(who: str, rates: dict[str, Figure], costs: dict[str, Figure]) -> float:
    """The share of a core that the driver used for that candidate."""
    return rates[who].median * costs[f"{who}, CPU of the driver"].median / 1e6


def per_cpu_second(phases: Iterable[Phase]) -> Figure:
    return figure((1e6 / each.cpu_us["gateway"] for each in phases), "events/CPU-s")


def cpu_row(name: str, measure: str, phases: list[Phase]) -> Row:
    own = per_cpu_second(phases)
    measure = f"{measure}: {CPU_MEASURE}"
    return Row(name, measure, "none", own.median, own.unit, None, {"Rioni": own})


def row(
    name: str, measure: str, runs: dict[str, list[Phase]], least: float | None = None
) -> Row:
    """Reports the first candidate's rate, and its share of the second's if there is one.

    With `least`, that share is the value, and is judged.
    """
    rates, costs = rates_and_costs(runs)
    own, *others = rates.values()
    notes = [
        f"{ratio(own, plain):.2f} of the plain rate." for plain in others if not least
    ]
    for who in rates:
        busy = driver_load(who, rates, costs)
        if busy > DRIVER_BOUND:
            notes.append(
                f"Python bounds the rate of {who}: it used {busy:.0%} of a core."
            )
    measure = f"{measure}: events a second"
    note = " ".join(notes)
    if least is None:
        return Row(
            name, measure, "none", own.median, own.unit, None, rates, costs, note
        )
    value, unit = ratio(own, *others), "of the plain rate"
    target = f"at least {least:g} {unit}"
    return Row(name, measure, target, value, unit, value >= least, rates, costs, note)
