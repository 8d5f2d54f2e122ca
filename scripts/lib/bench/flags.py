"""Reads and checks the flags, so that a mistake costs neither a build nor a measurement."""

import argparse
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from harness import CheckError

from . import builds, chart, gateway, user_schema

PEERS = {"nakadi": gateway.NAKADI, "bridge": gateway.BRIDGE}
WITH_PEERS = ("cpu", "read", "memory")
SERVICES = ("RIONI_TEST_KAFKA_BROKERS", "RIONI_TEST_DATABASE_URL")


def parse(names: Collection[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measures Rioni beside bare Kafka clients, and prints Markdown. Fails if an "
        "event is lost or a row cannot be measured, but not for a missed target.",
        epilog=f"Names: {', '.join(names)}",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--json", action="store_true", help="print JSON")
    add("--brief", action="store_true", help="tiny sizes on a debug build, as a check")
    add("--only", metavar="NAME[,NAME]", help="measure only these")
    rounds = "default: 3; 5 with --against; 1 with --brief"
    add("--rounds", metavar="N", type=int, help=rounds)
    add("--binaries", metavar="DIR", type=Path, help="has rioni and examples/")
    add("--against", metavar="COMMIT|FILE", help="compare with this build of rioni")
    add("--baseline", metavar="FILE", type=Path, help="rioni as built from a3adbb5")
    add("--schema", metavar="FILE", type=Path, help="also publish under this schema")
    add("--events", metavar="FILE", type=Path, help="its events: JSON lines or array")
    for flag, name in PEERS.items():
        add(f"--{flag}", metavar="URL", help=f"also measure {name}, on the same broker")
        add(f"--{flag}-pid", metavar="PID", type=int, help="its process")
    add("--chart", metavar="FILE.svg", type=Path, help="also draw events a second")
    # Only scripts/bench passes these.
    add("--print-build", action="store_true", help=argparse.SUPPRESS)
    add("--broker-pid", type=int, help=argparse.SUPPRESS)
    add("--built", type=Path, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    try:
        _choose_rows(flags, names)
        _find_builds(flags)
        flags.peers = _find_peers(flags)
    except CheckError as error:
        parser.error(str(error))
    return flags


def _choose_rows(flags: argparse.Namespace, names: Collection[str]) -> None:
    flags.only = (
        {*names} - {"schema"} if flags.only is None else {*flags.only.split(",")}
    )
    if unknown := flags.only - {*names}:
        known = ", ".join(names)
        raise CheckError(f"--only does not know {sorted(unknown)}. Names: {known}")
    flags.user_schema = None
    if flags.schema and flags.events:
        flags.user_schema = user_schema.load(flags.schema, flags.events)
        flags.only.add("schema")
    elif flags.schema or flags.events or "schema" in flags.only:
        raise CheckError("the row schema needs both --schema and --events")
    if flags.rounds is None:
        flags.rounds = 1 if flags.brief else 5 if flags.against else 3
    if flags.rounds < 1:
        raise CheckError("--rounds must be at least 1")
    if flags.chart and not flags.only.issuperset(chart.NEEDS):
        raise CheckError(f"--chart needs {', '.join(chart.NEEDS)}")
    if flags.chart and not flags.chart.parent.is_dir():
        raise CheckError(f"there is no directory {flags.chart.parent}")


def _find_builds(flags: argparse.Namespace) -> None:
    if flags.binaries:
        for program in ("rioni", "examples/bare", "examples/deliveries"):
            builds.require_program(flags.binaries / program)
    if flags.baseline:
        builds.require_program(flags.baseline)
    if flags.against is None:
        return
    flags.against = builds.resolve(flags.against, flags.baseline)
    if flags.built:
        flags.against = replace(flags.against, binary=flags.built.resolve())
    if not flags.against.binary and not flags.print_build:
        raise CheckError("only scripts/bench builds a commit; give --against a binary")


def _find_peers(flags: argparse.Namespace) -> tuple[gateway.Gateway, ...]:
    peers = []
    for flag, name in PEERS.items():
        url, pid = getattr(flags, flag), getattr(flags, f"{flag}_pid")
        if url is None and pid is None:
            continue
        if url is None or pid is None:
            raise CheckError(f"--{flag} and --{flag}-pid are needed together")
        if flags.only.isdisjoint(WITH_PEERS):
            raise CheckError(f"--{flag} needs one of {', '.join(WITH_PEERS)}")
        if not all(map(os.environ.get, SERVICES)):
            variables = " and ".join(SERVICES)
            raise CheckError(
                f"--{flag} needs {variables}, so that the broker is shared"
            )
        peers.append(gateway.find(name, url, pid))
    return tuple(peers)
