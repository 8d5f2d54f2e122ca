"""Runs one of the drivers that are written in Rust, and records each process's CPU time by phase."""

import json
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from harness import CheckError
from harness.node import Node
from harness.process import plain_environment
from harness.usage import cpu_seconds

from .setup import Setup
from .sizes import PARTITIONS, READ_BATCH

TIMEOUT_S = 300


@dataclass(frozen=True)
class Load:
    events: int
    batch: int = 100
    # Enough batches in flight that neither side waits on round trips.
    connections: int = 32
    rate: int | None = None

    def flags(self) -> list[str]:
        values = {
            "events": self.events,
            "batch": self.batch,
            "connections": self.connections,
            "partitions": PARTITIONS,
            "rate": self.rate,
        }
        return [f"--{name}={value}" for name, value in values.items() if value]


@dataclass(frozen=True)
class Phase:
    events_per_second: float
    p50_ms: float | None
    p99_ms: float | None
    # Microseconds for each event, by process: gateway, driver, broker.
    cpu_us: dict[str, float]


# The phases by name: "publish" and "read", or "live".
Run = dict[str, Phase]


def run_rioni(setup: Setup, node: Node, load: Load, *flags: str) -> Run:
    command = [str(setup.driver), "bench", f"--url={node.url}", *flags]
    if "--default-stream" not in flags:
        command.append(f"--read-batch={READ_BATCH}")
    command += [*load.flags(), "--json"]
    return _run(setup, command, load.events, {"gateway": node.pid})


def run_bare(setup: Setup, load: Load) -> Run:
    command = [
        str(setup.bare),
        f"--brokers={setup.brokers}",
        f"--read-batch={READ_BATCH}",
    ]
    return _run(setup, [*command, *load.flags(), "--json"], load.events, {})


def run_deliveries(
    setup: Setup,
    server_pid: int,
    events: int,
    *arguments: str,
    when_ready: Callable[[], object] = bool,
) -> Phase:
    """`when_ready` is called once an endpoint listens."""
    command = [str(setup.deliveries), f"--events={events}", *arguments]
    return _run(setup, command, events, {"gateway": server_pid}, when_ready)["deliver"]


def _run(
    setup: Setup,
    command: list[str],
    events: int,
    pids: dict[str, int],
    when_ready: Callable[[], object] = bool,
) -> Run:
    if setup.broker_pid:
        pids = pids | {"broker": setup.broker_pid}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, env=plain_environment(), stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):
        watchdog = threading.Timer(TIMEOUT_S, process.kill)
        watchdog.start()
        try:
            summary, spent = _read_phases(
                process.stdout or [], pids | {"driver": process.pid}, when_ready
            )
            status = process.wait()
        finally:
            watchdog.cancel()
            process.kill()
        errors = ("lost", "duplicated", "foreign", "retried")
        is_complete = summary.get("events") == events
        if status or not is_complete or any(summary[error] for error in errors):
            log.seek(0)
            tail = log.read()[-2000:].decode(errors="replace")
            raise CheckError(f"{' '.join(command)}: status {status}, {summary}\n{tail}")
    return {
        name: Phase(
            phase["events_per_second"],
            phase.get("p50_ms"),
            phase.get("p99_ms"),
            {who: 1e6 * seconds / events for who, seconds in spent[name].items()},
        )
        for name, phase in summary["phases"].items()
        if name in spent
    }


def _read_phases(
    lines: Iterable[bytes], pids: dict[str, int], when_ready: Callable[[], object]
) -> tuple[dict[str, Any], dict[str, dict[str, float]]]:
    """Returns the summary, and the CPU seconds of each process in each phase."""
    summary, started, spent = {}, {}, {}
    for line in lines:
        now = {who: cpu_seconds(pid) for who, pid in pids.items()}
        match json.loads(line):
            case {"phase": name, "at": "start"}:
                started[name] = now
            case {"phase": name, "at": "end"}:
                spent[name] = {who: now[who] - started[name][who] for who in now}
            case {"ready": True}:
                when_ready()
            case {"summary": found}:
                summary = found
    return summary, spent
