"""Runs the campaign's seeds, and prints what they found."""

import argparse
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random

from harness import CheckError, say

from . import campaign, cluster, embedded, upgrade
from .access import Access
from .campaign import Result
from .history import History
from .http2 import Http2
from .issuer import issue
from .kafka import Kafka
from .postgres import Postgres
from .run import Violation
from .schedule import UPGRADE, plan
from .setup import Setup
from .testbed import Fault, Testbed
from .transport import Http1

SHOWN_OF_A_KIND = 5
# At the full rate, a debug build has no CPU left to work off a backlog.
DEBUG_LOAD = 0.3
Build = Callable[[Setup], tuple[Testbed, dict[str, Fault]]]
# The security and the version of HTTP, by the seed's remainder.
ROTATION = (("plain", "2"), ("secured", "2"), ("plain", "1.1"), ("secured", "1.1"))


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/faults",
        description="Puts Rioni through faults on loopback. Exits with 0 only if no guarantee is "
        "violated, with 1 if one is, and with 2 if the campaign itself fails.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "--seed",
        type=int,
        default=1,
        metavar="N",
        help="chooses the faults, their victims and their lengths",
    )
    add(
        "--seeds",
        type=int,
        default=1,
        metavar="N",
        help="how many seeds, from that one up",
    )
    add(
        "--faults",
        type=int,
        metavar="N",
        help="for each seed and back end; default: each kind once",
    )
    add(
        "--kinds",
        default="",
        metavar="TEXT",
        help="only faults with this in their name",
    )
    add("--only", choices=("embedded", "cluster"), help="one back end")
    add("--binary", type=Path, metavar="FILE", help="default: a debug build")
    add(
        "--released-binary",
        type=Path,
        metavar="FILE",
        help="a build of a3adbb5: each seed starts on it, and its first fault is the upgrade",
    )
    add(
        "--security",
        choices=("plain", "secured"),
        help="secured is TLS and JWTs; default: secured for odd seeds",
    )
    add("--http", choices=("1.1", "2"), help="default: each for two seeds in four")
    add(
        "--load",
        type=float,
        metavar="SHARE",
        help=f"of the clients' full rate; default: 1, or {DEBUG_LOAD} for a binary in a directory named debug",
    )
    flags = parser.parse_args()
    flags.binary = (flags.binary or Path(os.environ["RIONI_FAULTS_BINARY"])).resolve()
    if flags.load is None:
        flags.load = DEBUG_LOAD if flags.binary.parent.name == "debug" else 1
    if flags.load <= 0:
        parser.error("--load must be above 0")
    for program in filter(None, (flags.binary, flags.released_binary)):
        if not (program.is_file() and os.access(program, os.X_OK)):
            parser.error(f"{program} is not an executable file")
    return flags


def first_of_each_kind(violations: list[Violation]) -> Iterator[Violation]:
    seen: Counter[str] = Counter()
    for violation in violations:
        seen[violation.kind] += 1
        if seen[violation.kind] <= SHOWN_OF_A_KIND:
            yield violation


def run_seed(flags: argparse.Namespace, setup: Setup, build: Build) -> Result:
    testbed, faults = build(setup)
    if flags.released_binary:
        faults[UPGRADE] = upgrade.fault(flags.binary)
    if not (faults := {kind: f for kind, f in faults.items() if flags.kinds in kind}):
        raise CheckError(f"no fault has {flags.kinds!r} in its name")
    if UPGRADE in faults:
        upgrade.install_release(testbed, flags.released_binary.resolve())
    return campaign.run(
        testbed, faults, plan(faults, flags.faults, setup.random), flags.load
    )


def run_seeds(
    flags: argparse.Namespace, work: Path, postgres: Postgres, name: str, build: Build
) -> Result:
    total, began = Result(), time.monotonic()
    by_access: Counter[str] = Counter()
    for seed in range(flags.seed, flags.seed + flags.seeds):
        security, http = ROTATION[seed % len(ROTATION)]
        security, http = flags.security or security, flags.http or http
        label = (
            f"{'TLS and JWTs' if security == 'secured' else 'plain'} over HTTP/{http}"
        )
        say(f"== {name}, seed {seed}, {label}")
        place = work / f"{name}-{seed}"
        place.mkdir()
        with ExitStack() as stack:
            credentials = (
                stack.enter_context(issue(place)) if security == "secured" else None
            )
            access = Access(Http2 if http == "2" else Http1, credentials)
            history = History(place / "history.jsonl")
            setup = Setup(
                flags.binary, work, place, postgres, access, history, Random(seed)
            )
            result = run_seed(flags, setup, build)
            setup.drop_databases()
        for violation in first_of_each_kind(result.violations):
            print(
                f"{name}, seed {seed}: {violation.kind}: {violation.detail[:400]}",
                flush=True,
            )
        say(f"  {result.faults.total()} faults, {len(result.violations)} violations")
        total.add(result)
        by_access[f"faults {label}"] += result.faults.total()
    count, seconds = total.faults.total(), time.monotonic() - began
    print(
        f"{name}: {count} faults, {total.overlaps} overlaps, {len(total.violations)} violations"
    )
    print(f"  longest recovery: {total.longest_recovery_s:.1f} s")
    print(
        f"  {seconds:.0f} s in all, or {seconds / count:.1f} s a fault, at a load of {flags.load:g}"
    )
    for counts in (by_access, total.faults, total.counts):
        print(
            "  " + ", ".join(f"{what}: {n:,}" for what, n in sorted(counts.items())),
            flush=True,
        )
    return total


def main() -> int:
    flags, total = parse(), Result()
    # scripts/faults has built the preloaded libraries here, and has started Postgres.
    work = Path(os.environ["RIONI_SERVICES_DIR"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not flags.released_binary:
        print(
            f"The {UPGRADE} is left out, since it needs --released-binary.", flush=True
        )
    postgres = Postgres(work / "postgres", cluster.NODES)
    run = partial(run_seeds, flags, work, postgres)
    if flags.only != "cluster":
        total.add(run("embedded", embedded.build))
    if flags.only != "embedded":
        with ExitStack() as stack:
            say("Starting three brokers")
            kafka = Kafka(work, os.environ["RIONI_TEST_KAFKA_CLASSPATH"], cluster.NODES)
            stack.callback(kafka.kill)
            kafka.start()
            stack.callback(postgres.stop_standbys)
            total.add(run("cluster", partial(cluster.build, kafka)))
    return 1 if total.violations else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (CheckError, KeyboardInterrupt) as error:
        say(f"error: {str(error) or 'interrupted'}")
        sys.exit(2)
