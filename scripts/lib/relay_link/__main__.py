"""Relays events between two embedded nodes: with no delay, over a long link, and over that link
while it is cut and the relay is killed. Each copy must equal the source, byte for byte."""

import argparse
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from harness import HOST, CheckError, say
from harness.node import Node, fresh_node
from harness.process import plain_environment
from harness.storage import EMBEDDED

from . import events, lossy
from .link import DelayLine

ROUND_TRIP_S = 0.1
CUT_S = 0.5
POLL_S = 0.05
STALL_S = 120
EVENTS = 1_000_000
MIN_EVENTS = 2000
# Keeps a short run from skipping a fault, or finishing, within one round trip.
ROUND_TRIPS_PER_FAULT = 4
FULL_BATCH_EVENTS = 2000


@dataclass(frozen=True)
class Run:
    title: str
    round_trip_s: float = 0
    faults: tuple[str, ...] = ()


RUNS = (
    Run("no delay"),
    Run("100 ms of round trip", ROUND_TRIP_S),
    Run("100 ms, 4 cuts and 4 kills", ROUND_TRIP_S, ("cut", "kill") * 4),
)


class Relay:
    def __init__(self, binary: Path, name: str, source: Node, port: int) -> None:
        self._command = [
            *(str(binary), "relay", "--create", "--once", f"--name={name}"),
            f"--from={source.url}{events.PATH}",
            f"--to=http://{HOST}:{port}{events.PATH}",
        ]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(
            self._command,
            env=plain_environment() | {"NO_PROXY": HOST},
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
        )

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def wait_for(self, target: Node, until: float) -> None:
        """Returns when the target has `until` events, or the relay has finished."""
        copied, since = 0, time.monotonic()
        while copied < until and self.process.poll() is None:
            time.sleep(POLL_S)
            if (now := sum(events.counts(target))) > copied:
                copied, since = now, time.monotonic()
            elif time.monotonic() - since > STALL_S:
                raise CheckError(f"the relay has stalled after {copied:,} events")
        if self.process.returncode:
            raise CheckError(f"the relay ended with {self.process.returncode}")


def _target_settings(run: Run, count: int) -> dict[str, str]:
    round_trips = ROUND_TRIPS_PER_FAULT * (len(run.faults) + 1)
    batch = count // events.PARTITIONS // round_trips
    is_short = run.faults and batch < FULL_BATCH_EVENTS
    return {"RIONI_MAX_BATCH_EVENTS": str(batch)} if is_short else {}


def _inject_faults(
    run: Run, relay: Relay, link: DelayLine, target: Node, count: int
) -> None:
    copied = 0
    for number, fault in enumerate(run.faults, 1):
        relay.wait_for(target, max(copied + 1, count * number / (len(run.faults) + 1)))
        was_running = relay.process.poll() is None
        if fault == "cut":
            link.cut()
            time.sleep(CUT_S)
        else:
            relay.kill()
        copied = sum(events.counts(target))
        if not was_running or copied >= count:
            raise CheckError(f"fault {number}, a {fault}, came after the last event")
        say(f"{fault} after {copied:,} events")
        if fault == "cut":
            link.heal()
        else:
            relay.start()


def _copy(binary: Path, run: Run, source: Node, target: Node, count: int) -> float:
    """Returns the seconds from the relay's start until the target has every event."""
    link = DelayLine(target.port, run.round_trip_s)
    port = link.port if run.round_trip_s else target.port
    started = time.monotonic()
    relay = Relay(binary, f"run-{RUNS.index(run)}", source, port)
    try:
        _inject_faults(run, relay, link, target, count)
        relay.wait_for(target, count)
        seconds = time.monotonic() - started
        relay.wait_for(target, float("inf"))
        return seconds
    finally:
        relay.kill()


def _check(binary: Path, count: int) -> None:
    print(f"{count:,} events in {events.PARTITIONS} partitions", flush=True)
    with fresh_node(binary, EMBEDDED) as source:
        events.fill(source, count)
        if sum(events.counts(source)) != count:
            raise CheckError("the source was not filled")
        originals = events.digests(source)
        for run in RUNS:
            settings = _target_settings(run, count)
            with fresh_node(binary, EMBEDDED, **settings) as target:
                seconds = _copy(binary, run, source, target, count)
                pairs = enumerate(zip_longest(originals, events.digests(target)))
                wrong = [
                    f"partition {n} has {b}, not {a}" for n, (a, b) in pairs if a != b
                ]
                if wrong:
                    raise CheckError(
                        "\n".join([f"{run.title}: the copy differs", *wrong])
                    )
            note = "".join(f", in batches of {limit}" for limit in settings.values())
            rate = f"{count / seconds:,.0f} events/s ({seconds:.1f} s{note})"
            print(f"{run.title}: {rate}; all partitions are equal", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/relay-link", description=__doc__)
    parser.add_argument(
        "--binary",
        type=Path,
        required=True,
        metavar="FILE",
        help="default: a debug build, whose rates mean little",
    )
    parser.add_argument(
        "--events",
        type=lossy.positive,
        metavar="N",
        help="each takes about 2 KB of temporary files "
        f"(default: {EVENTS}, or {lossy.EVENTS} with --lossy)",
    )
    lossy.add_flags(parser)
    arguments = parser.parse_args()
    binary, count = arguments.binary.absolute(), arguments.events or EVENTS
    if count < MIN_EVENTS and not arguments.lossy:
        parser.error(f"the faults need at least {MIN_EVENTS} events")
    try:
        if arguments.lossy:
            lossy.check(binary, arguments)
        else:
            _check(binary, count)
    except KeyboardInterrupt:
        return 130
    except (CheckError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
