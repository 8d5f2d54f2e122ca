"""Reads the flags, measures the chosen rows, and prints them."""

import argparse
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path

from harness import CheckError, say

from . import (
    chart,
    dead_letters,
    fanout,
    latency,
    queues,
    report,
    scale,
    streams,
    throughput,
    variants,
    webhooks,
)
from .figures import Row
from .setup import Setup
from .sizes import BRIEF, FULL

MEASURES: dict[str, Callable[[Setup], list[Row]]] = {
    "publish": throughput.publish,
    "cpu": throughput.publish_cpu,
    "read": throughput.read,
    "commits": throughput.commits,
    "latency": latency.latency,
    "memory": latency.memory,
    "fanout": fanout.fanout,
    "streams": streams.low_level,
    "subscription-streams": streams.subscribed,
    "embedded": throughput.embedded,
    "keyed": variants.keyed,
    "cloudevents": variants.cloudevents,
    "filter": variants.filtered,
    "sse": variants.server_sent,
    "queue": queues.in_batches,
    "queue-embedded": queues.embedded,
    "queue-singles": queues.one_by_one,
    "queue-keys": queues.by_key,
    "queue-deferred": queues.beside_deferred,
    "webhook": webhooks.rates,
    "scale-webhooks": webhooks.many,
    "replay": dead_letters.replay,
    "scale-types": scale.event_types,
    "scale-subscriptions": scale.idle_subscriptions,
    "scale-backlog": scale.backlog,
    "scale-batch": scale.batch_size,
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measures Rioni beside bare Kafka clients, and prints Markdown. Fails if an "
        "event is lost or a row cannot be measured, but not for a missed target.",
        epilog=f"Names: {', '.join(MEASURES)}",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--json", action="store_true", help="print JSON")
    add("--brief", action="store_true", help="tiny sizes on a debug build, as a check")
    add("--only", metavar="NAME[,NAME]", help="measure only these")
    add("--rounds", metavar="N", type=int, help="default: 3, or 1 with --brief")
    add("--binaries", metavar="DIR", type=Path, help="has rioni and examples/")
    add("--baseline", metavar="FILE", type=Path, help="rioni as built from a3adbb5")
    add("--chart", metavar="FILE.svg", type=Path, help="also draw events a second")
    # Only scripts/bench passes these.
    add("--print-build", action="store_true", help=argparse.SUPPRESS)
    add("--broker-pid", type=int, help=argparse.SUPPRESS)
    flags = parser.parse_args()

    flags.only = set(MEASURES if flags.only is None else flags.only.split(","))
    if unknown := flags.only - MEASURES.keys():
        parser.error(f"--only does not know {sorted(unknown)}. {parser.epilog}")
    if flags.rounds is None:
        flags.rounds = 1 if flags.brief else 3
    if flags.rounds < 1:
        parser.error("--rounds must be at least 1")
    if flags.chart and not flags.only.issuperset(chart.NEEDS):
        parser.error(f"--chart needs {', '.join(chart.NEEDS)}")
    if flags.chart and not flags.chart.parent.is_dir():
        parser.error(f"there is no directory {flags.chart.parent}")
    for program in ("rioni", "examples/bare", "examples/deliveries"):
        if flags.binaries and not os.access(flags.binaries / program, os.X_OK):
            parser.error(f"there is no program {flags.binaries / program}")
    if flags.baseline and not os.access(flags.baseline, os.X_OK):
        parser.error(f"there is no program {flags.baseline}")
    return flags


def allow_open_files(needed: int) -> None:
    """The nodes inherit the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < needed:
        raise CheckError(f"{needed} open files are needed, but ulimit -Hn is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, needed), hard))


def measure(flags: argparse.Namespace) -> None:
    setup = Setup(
        binaries=flags.binaries.resolve(),
        brokers=os.environ["RIONI_TEST_KAFKA_BROKERS"],
        broker_pid=flags.broker_pid,
        sizes=BRIEF if flags.brief else FULL,
        rounds=flags.rounds,
        baseline=flags.baseline and flags.baseline.resolve(),
    )
    if flags.only & {"streams", "subscription-streams", "scale-webhooks"}:
        allow_open_files(setup.sizes.many_streams + 1000)
    facts = report.machine(setup)
    started = time.monotonic()
    rows, failed = [], []
    for name in filter(flags.only.__contains__, MEASURES):
        say(f"== {name} (at {time.monotonic() - started:.0f}s)")
        try:
            measured = MEASURES[name](setup)
        except (CheckError, OSError, EOFError, HTTPException) as error:
            # The other rows took minutes, and are still worth printing.
            say(f"{type(error).__name__}: {error}")
            failed.append(name)
            continue
        for row in measured:
            say(f"  {row.measure}: {report.number(row.value)} {row.unit}")
            rows.append(row)
    if flags.brief:
        say("At these sizes the figures mean nothing.")
    print((report.as_json if flags.json else report.as_markdown)(rows, facts))
    if flags.chart and set(failed).isdisjoint(chart.NEEDS):
        flags.chart.write_text(chart.draw(rows))
    if failed:
        raise CheckError(f"could not measure {', '.join(failed)}")


def interrupt_once(*_: object) -> None:
    """Ignores further SIGTERMs, which would interrupt the cleanup of nodes and databases."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.kill(os.getpid(), signal.SIGINT)


def main() -> None:
    flags = parse()
    if flags.print_build:
        print("none" if flags.binaries else "debug" if flags.brief else "release")
        return
    # A shell starts its background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, interrupt_once)
    try:
        measure(flags)
    except CheckError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("error: interrupted")


if __name__ == "__main__":
    main()
