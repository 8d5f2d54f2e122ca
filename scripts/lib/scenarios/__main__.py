"""Runs one table of scenarios against each library's driver and a real server, and exits with 0
only if all pass. RIONI_BIN names the server, and the Rust driver is examples/scenario_driver
beside it. Without that variable, both are built."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

from harness import CheckError, say
from harness.node import Node, fresh_node
from harness.storage import EMBEDDED, KAFKA

from . import expect, expect_equal, interrupted
from .case import SCENARIOS, Case, Scenario
from .issuer import Issuer

CLIENTS = Path(__file__).resolve().parents[3] / "clients"
LIBRARIES = ("python-sync", "python-async", "typescript", "rust")
MODULES = ("producing", "tokens", "consuming", "replicas", "working")
# So that a killed node's partitions and unfinished batches are soon taken over.
SHORT_LEASES = {"RIONI_STREAM_LEASE_MS": "5000"}
SHOWN_LINES = 12


def prepare(libraries: list[str], binary: Path) -> dict[str, list[str]]:
    """Returns each library's command."""
    commands = {}
    prepared: set[str] = set()
    for library in libraries:
        language, *form = library.split("-")
        program = CLIENTS / language / "scenario-driver"
        if language == "rust":
            program = binary.parent / "examples" / "scenario_driver"
        expect(program.exists(), f"there is no driver at {program}")
        if language not in ("rust", *prepared):
            check = [str(CLIENTS / language / "check"), "--prepare"]
            failed = subprocess.call(check, stdout=sys.stderr)
            expect(not failed, f"{' '.join(check)} failed")
            prepared.add(language)
        commands[library] = [str(program), *form]
    return commands


def evidence(case: Case) -> str:
    parts = ["The last requests:"]
    for each in case.proxy.requests[-SHOWN_LINES:]:
        ago = time.monotonic() - each.at
        parts += [f"  {ago:.2f} s ago: {each.method} {each.target} -> {each.status}"]
    for driver in case.drivers:
        printed = [{k: v for k, v in x.items() if k != "at"} for x in driver.lines[-4:]]
        log = driver.log.read_text(errors="replace").splitlines()[-SHOWN_LINES:]
        parts += [f"A driver ({driver.role}) printed last: {str(printed)[:600]}"]
        parts += [f"  {line[:300]}" for line in log]
    return "\n".join(f"    {part}" for part in parts)


@dataclass
class Run:
    binary: Path
    backend: str
    commands: dict[str, list[str]]
    issuer: Issuer
    logs: Path
    nodes: dict[tuple[str, str], Node] = field(default_factory=dict)

    def play(self, scenario: Scenario, library: str) -> str:
        """Returns the table's cell."""
        started = time.monotonic()
        with ExitStack() as stack:
            node = self.nodes.get((scenario.server, library)) or stack.enter_context(
                fresh_node(self.binary, self.backend, **SHORT_LEASES)
            )
            case = Case(self.commands[library], node, self.issuer, self.logs)
            stack.enter_context(case)
            try:
                scenario.run(case)
                expect_equal(
                    "faults that met no request", case.proxy.unused_faults(), []
                )
            except Exception as error:  # noqa: BLE001 - one failure must not hide the rest
                is_plain = isinstance(error, CheckError)
                cause = str(error) if is_plain else traceback.format_exc()
                say(f"FAILED {scenario.name} ({library}): {cause}\n{evidence(case)}")
                return "FAILED"
        return f"ok {time.monotonic() - started:.0f} s"

    def play_all(self, scenarios: list[Scenario], jobs: int) -> list[list[str]]:
        """Returns the table's rows."""
        # Slow scenarios only wait, so they do not take the places of the others.
        with ThreadPoolExecutor(jobs) as quick, ThreadPoolExecutor(jobs) as slow:
            cells = {
                each.name: [
                    (slow if each.is_slow else quick).submit(self.play, each, library)
                    for library in self.commands
                ]
                for each in scenarios
            }
            try:
                return [
                    [name, *(c.result() for c in row)] for name, row in cells.items()
                ]
            except BaseException:
                for pool in quick, slow:
                    pool.shutdown(wait=False, cancel_futures=True)
                interrupted.set()
                raise


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def main() -> None:
    for module in MODULES:
        import_module(f".{module}", __package__)
    parser = argparse.ArgumentParser(
        prog="scripts/scenarios",
        description=__doc__,
        epilog=f"Scenarios: {', '.join(each.name for each in SCENARIOS)}",
    )
    add = parser.add_argument
    add("libraries", nargs="*", help=f"of {', '.join(LIBRARIES)}; by default all")
    add("--backend", choices=(EMBEDDED, KAFKA), default=EMBEDDED)
    add("--only", action="append", metavar="NAME", help="may repeat, and have a *")
    add("--jobs", type=int, default=6, help="quick scenarios at once, and slow ones")
    options = parser.parse_intermixed_args()
    for library in set(options.libraries) - set(LIBRARIES):
        parser.error(f"no library is named '{library}'")
    patterns = options.only or ["*"]
    for pattern in patterns:
        if not any(fnmatch(each.name, pattern) for each in SCENARIOS):
            parser.error(f"no scenario is named '{pattern}'")
    chosen = [s for s in SCENARIOS if any(fnmatch(s.name, p) for p in patterns)]
    binary = Path(os.environ["RIONI_BIN"]).resolve()
    expect(os.access(binary, os.X_OK), f"'{binary}' is not an executable")
    commands = prepare(options.libraries or list(LIBRARIES), binary)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    with ExitStack() as stack:
        issuer = stack.enter_context(closing(Issuer()))
        logs = stack.enter_context(tempfile.TemporaryDirectory(prefix="rioni-drivers."))
        run = Run(binary, options.backend, commands, issuer, Path(logs))
        for server in {each.server for each in chosen} - {"own"}:
            settings = issuer.server_settings() if server == "guarded" else {}
            # An embedded store has one writer, which all libraries together would keep busy.
            for library in commands:
                node = fresh_node(binary, options.backend, **settings)
                run.nodes[server, library] = stack.enter_context(node)
        rows = run.play_all(chosen, options.jobs)
    print_table([["scenario", *commands], *rows])
    failed, total = sum(row.count("FAILED") for row in rows), len(rows) * len(commands)
    print(f"{total - failed} of {total} passed in {time.monotonic() - started:.0f} s")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    try:
        main()
    except CheckError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
