"""Copies over a link that loses packets, with each transport, and judges the rates."""

import argparse
import signal
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from harness import CheckError, say

from . import events, wire
from .cell import DIRECTIONS, PUSH, QUIC, TRANSPORTS, Cell, Testbed
from .namespace import two_namespaces
from .sites import make_credentials

EVENTS = 500_000
# By percent of loss: the share of its rate without loss that QUIC must keep.
TARGETS: dict[float, float] = {5: 0.5, 10: 0.25}
MAX_LOSS_PERCENT = 50

Rates = dict[Cell, float]


def _list_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if not set(names := text.split(",")) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}")
        return list(dict.fromkeys(names))

    return parse


def percents(text: str) -> list[float]:
    losses = sorted({float(each) for each in text.split(",")})
    if not all(0 <= each <= MAX_LOSS_PERCENT for each in losses):
        raise argparse.ArgumentTypeError(f"each is from 0 to {MAX_LOSS_PERCENT}")
    return losses


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("a link that loses packets")
    group.add_argument(
        "--lossy",
        action="store_true",
        help="copy between two network namespaces instead, which takes root",
    )

    def add(name: str, parse: Callable[[str], object], default: str, text: str) -> None:
        metavar = "N" if parse is positive else "LIST"
        text = f"{text} (default: {default})"
        group.add_argument(
            name, type=parse, default=default, metavar=metavar, help=text
        )

    add("--transports", _list_of(TRANSPORTS), ",".join(TRANSPORTS), "the table's rows")
    add("--losses", percents, "0,1,5,10", "percent of the packets, in each direction")
    add("--directions", _list_of(DIRECTIONS), PUSH, "pull runs the relay at the target")
    add("--partitions", positive, str(events.PARTITIONS), "of the event type")
    add("--seconds", positive, "30", "the time limit of each copy")
    add("--mbit", positive, "1000", "the bottleneck's rate")
    add("--seed", positive, "1", "of the losses")
    group.add_argument(
        "--no-targets", action="store_true", help="check the copies, not the rates"
    )


def _share(rates: Rates, cell: Cell) -> float | None:
    lossless = rates.get(replace(cell, loss_percent=0))
    return rates[cell] / lossless if lossless and cell.loss_percent else None


def _print_table(rates: Rates, arguments: argparse.Namespace) -> None:
    def figure(cell: Cell) -> str:
        share = _share(rates, cell)
        return f"{rates[cell]:,.0f}" + ("" if share is None else f" ({share:.1%})")

    rows = [["Events a second", *(f"{loss:g}% loss" for loss in arguments.losses)]]
    for direction, transport in product(arguments.directions, arguments.transports):
        cells = (Cell(transport, direction, loss) for loss in arguments.losses)
        rows.append([f"{transport}, {direction}", *map(figure, cells)])
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)


def _check_targets(rates: Rates) -> None:
    missed = [
        f"{cell}: {share:.1%} of the rate without loss misses the target of {target:.0%}"
        for cell in rates
        if cell.transport == QUIC
        and (target := TARGETS.get(cell.loss_percent))
        and (share := _share(rates, cell) or 0) < target
    ]
    if missed:
        raise CheckError("\n".join(missed))


def _measure(binary: Path, count: int, arguments: argparse.Namespace) -> Rates:
    with (
        two_namespaces() as spaces,
        tempfile.TemporaryDirectory(prefix="rioni-check.") as name,
    ):
        directory = Path(name)
        program = wire.build(directory)
        wires = {
            loss: wire.Wire(program, spaces, loss, arguments.mbit, arguments.seed)
            for loss in arguments.losses
        }
        for loss, each in wires.items():
            print(f"The link at {loss:g}%: {each.measure()}", flush=True)
        credentials = make_credentials(binary, directory, spaces)
        testbed = Testbed(binary, directory, *spaces, credentials, arguments.seconds)
        say("Filling the source")
        testbed.fill(count, arguments.partitions)
        cells = product(arguments.transports, arguments.directions, arguments.losses)
        return {
            cell: testbed.measure(cell, wires[cell.loss_percent])
            for cell in (Cell(*each) for each in cells)
        }


def check(binary: Path, arguments: argparse.Namespace) -> None:
    has_targets = (
        not arguments.no_targets
        and QUIC in arguments.transports
        and any(loss in TARGETS for loss in arguments.losses)
    )
    if has_targets and 0 not in arguments.losses:
        raise CheckError("the targets need 0 among --losses; add it, or --no-targets")
    # These too must unwind, so that the namespaces are removed.
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    count = arguments.events or EVENTS
    print(
        f"{count:,} events in {arguments.partitions} partitions, {arguments.mbit:,} Mbit/s, "
        f"at most {arguments.seconds} s for each copy",
        flush=True,
    )
    rates = _measure(binary, count, arguments)
    _print_table(rates, arguments)
    if has_targets:
        _check_targets(rates)
