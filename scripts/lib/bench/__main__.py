"""Measures the chosen rows, and prints them."""

import argparse
import os
import resource
import signal
import sys
import time
from collections.abc import Callable

from harness import CheckError, say

from . import (
    against,
    chart,
    dead_letters,
    fanout,
    health,
    latency,
    queues,
    report,
    scale,
    streams,
    throughput,
    user_load,
    variants,
    webhooks,
)
from .figures import FAILURES, Row
from .flags import parse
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
    "schema": user_load.publish,
    "queue": queues.in_batches,
    "queue-embedded": queues.embedded,
    "queue-singles": queues.one_by_one,
    "queue-keys": queues.by_key,
    "queue-deferred": queues.beside_deferred,
    "webhook": webhooks.rates,
    "scale-webhooks": webhooks.many,
    "replay": dead_letters.replay,
    "health": health.listing,
    "scale-types": scale.event_types,
    "scale-subscriptions": scale.idle_subscriptions,
    "scale-backlog": scale.backlog,
    "scale-batch": scale.batch_size,
}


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
        rounds=range(flags.rounds),
        baseline=flags.baseline and flags.baseline.resolve(),
        peers=flags.peers,
        user_schema=flags.user_schema,
    )
    if flags.only & {"streams", "subscription-streams", "scale-webhooks"}:
        allow_open_files(setup.sizes.many_streams + 1000)
    facts = report.machine(setup)
    started = time.monotonic()
    rows, failed = [], []
    for name in filter(flags.only.__contains__, MEASURES):
        say(f"== {name} (at {time.monotonic() - started:.0f}s)")
        try:
            if flags.against:
                measured = against.measure(setup, flags.against, MEASURES[name])
            else:
                measured = MEASURES[name](setup)
        except FAILURES as error:
            # The other rows took minutes, and are still worth printing.
            say(f"{type(error).__name__}: {error}")
            failed.append(name)
            continue
        for row in measured:
            say(f"  {row.measure}: {report.result(row)}")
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


def print_build(flags: argparse.Namespace) -> None:
    """Tells scripts/bench the profile for this checkout, and the commit to build besides."""
    other = flags.against
    # The other build is a release build, so this one must be too.
    profile = "debug" if flags.brief and not other else "release"
    commit = other.commit if other and not other.binary else ""
    print("none" if flags.binaries else profile, commit)


def main() -> None:
    flags = parse(MEASURES)
    if flags.print_build:
        print_build(flags)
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
