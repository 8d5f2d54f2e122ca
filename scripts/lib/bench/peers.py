"""The load of a queue on a share group of the same broker, and on NATS JetStream."""

import os
import re
import secrets
import shutil
import socket
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from harness import HOST, TIMEOUT_S, CheckError, free_port, say
from harness.node import Node
from harness.process import Process, run

from . import backlog
from .driver import Phase, run_deliveries
from .orders import sample
from .setup import Setup

SHARE_GROUP, JETSTREAM = "a share group", "JetStream"
CLASSPATH = "RIONI_TEST_KAFKA_CLASSPATH"
INTERVAL_RATE = re.compile(r"([\d.]+), \d+, \d+ for share consumer")


def has_share_groups() -> bool:
    return CLASSPATH in os.environ


def has_jetstream() -> bool:
    return _nats_server() is not None


def share_group(setup: Setup, node: Node, count: int, workers: int, take: int) -> Phase:
    """Kafka's own tool reads the node's topic. Only its later half counts, when it has joined and is warm."""
    timelines = node.call("GET", f"/event-types/{backlog.NAME}/timelines")
    group, broker = (
        f"bench-{secrets.token_hex(4)}",
        f"--bootstrap-server={setup.brokers}",
    )
    java = ["java", "-cp", os.environ[CLASSPATH]]
    setting = "--add-config=share.auto.offset.reset=earliest"
    run(
        *java,
        "org.apache.kafka.tools.ConfigCommand",
        broker,
        "--alter",
        f"--group={group}",
        setting,
    )
    output = run(
        *java,
        "org.apache.kafka.tools.ShareConsumerPerformance",
        broker,
        f"--topic={timelines[0]['topic']}",
        f"--group={group}",
        f"--num-records={count}",
        f"--threads={workers}",
        f"--command-property=max.poll.records={take}",
        "--timeout=60000",
        "--show-detailed-stats",
        "--reporting-interval=500",
        timeout=TIMEOUT_S,
    )
    rates = [float(rate) for rate in INTERVAL_RATE.findall(output)]
    total = output.strip().splitlines()[-1].split(", ")
    if int(total[-2]) < count:
        raise CheckError(f"the share group did not get all events: {output}")
    # A run too short for a report has only the tool's own figure, which includes joining.
    steady = (
        workers * statistics.median(rates[len(rates) // 2 :])
        if rates
        else float(total[-3])
    )
    return Phase(steady, None, None, {})


@contextmanager
def jetstream(setup: Setup, count: int, *crew: str) -> Iterator[Callable[[], Phase]]:
    """Yields the load. Each run has a server of its own."""
    with tempfile.NamedTemporaryFile(prefix="rioni-events.") as events:
        for batch in backlog.batches(sample(setup), count, size=1):
            events.write(batch[1:-1] + b"\n")
        events.flush()
        yield partial(_run_jetstream, setup, count, events.name, crew)


def _nats_server() -> str | None:
    return shutil.which("nats-server") or shutil.which("/usr/sbin/nats-server")


def _run_jetstream(setup: Setup, count: int, file: str, crew: tuple[str, ...]) -> Phase:
    port = free_port()

    def is_listening() -> bool:
        with suppress(OSError), socket.create_connection((HOST, port)):
            return True
        return False

    with tempfile.TemporaryDirectory(prefix="rioni-nats.") as directory:
        flags = [
            "--jetstream",
            "--store_dir",
            directory,
            "--addr",
            HOST,
            "--port",
            str(port),
        ]
        server = Process([str(_nats_server()), *flags], Path(directory) / "log")
        with server.running(is_listening, TIMEOUT_S, say):
            arguments = ["jetstream", f"{HOST}:{port}", file, *crew]
            return run_deliveries(setup, server.pid, count, *arguments)
