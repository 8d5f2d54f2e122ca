"""Builds and runs wire.c, and measures the link that it makes."""

import json
import math
import select
import socket
import statistics
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import TIMEOUT_S, CheckError, wait_or_fail
from harness.process import run

from .namespace import DEVICE, Namespace

ROUND_TRIP_S = 0.1
# The share by which the measured round trip may differ.
ROUND_TRIP_TOLERANCE = 0.1
# A fair generator strays further from its mean once in two million times.
LOSS_TOLERANCE_SIGMAS = 5
PROBES = 10_000
MIN_PROBING_S = 0.5
PROBE_BURST = 50
PROBE = struct.Struct("d")
SO_RCVBUFFORCE = 33


@dataclass(frozen=True)
class Counts:
    """The packets of one direction."""

    passed: int
    lost: int
    dropped: int
    udp: int

    def __str__(self) -> str:
        share = self.lost / max(1, self.passed + self.lost)
        return (
            f"{self.passed:,} passed, {self.lost:,} lost ({share:.1%}), "
            f"{self.dropped:,} dropped by the queue"
        )


def build(directory: Path) -> Path:
    program, code = directory / "wire", Path(__file__).with_name("wire.c")
    run("cc", "-O2", "-Wall", "-Wextra", "-Werror", "-o", str(program), str(code))
    return program


@dataclass(frozen=True)
class Wire:
    program: Path
    ends: tuple[Namespace, Namespace]
    loss_percent: float
    mbit: float
    seed: int

    @contextmanager
    def connected(self) -> Iterator[list[Counts]]:
        """After the block, the list has the counts from the first end and from the second."""
        link = (ROUND_TRIP_S, self.loss_percent / 100, self.mbit, self.seed)
        command = [str(self.program), *(end.path for end in self.ends), DEVICE]
        counts: list[Counts] = []
        with subprocess.Popen(
            [*command, *map(str, link)], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as process:
            assert process.stdout
            if not process.stdout.readline():
                raise CheckError("the wire did not start")
            # Until the kernel has noticed the carrier, it drops what is sent.
            for end in self.ends:
                wait_or_fail(f"the device in {end.name}", TIMEOUT_S, end.is_connected)
            yield counts
            report, _ = process.communicate(timeout=TIMEOUT_S)
        if process.returncode:
            raise CheckError(f"the wire ended with {process.returncode}")
        counts += (Counts(**json.loads(line)) for line in report.splitlines())
        for each in counts:
            self._check_loss(each.lost, each.lost + each.passed)

    def _check_loss(self, lost: int, sent: int) -> None:
        share = self.loss_percent / 100
        sigma = math.sqrt(sent * share * (1 - share))
        # The bell curve is too narrow for a few packets.
        slack = LOSS_TOLERANCE_SIGMAS * sigma + (3 if share else 0)
        if abs(lost - sent * share) > slack:
            raise CheckError(
                f"the link lost {lost:,} of {sent:,} packets, not {self.loss_percent:g}%"
            )

    def measure(self) -> str:
        """Echoes datagrams over the link, and raises unless it is about as was asked."""
        near, far = (end.new_socket(socket.SOCK_DGRAM) for end in self.ends)
        with near, far, self.connected():
            for each, end in zip((near, far), self.ends):
                each.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 24)
                each.bind((end.address, 0))
            near.connect(far.getsockname())
            far.connect(near.getsockname())
            # Slow enough for the probes, with their headers, to fill half the link.
            spread_s = max(MIN_PROBING_S, PROBES * 36 * 8 * 2 / (self.mbit * 1e6))
            echoed, round_trips = _echo(near, far, spread_s)
        self._check_loss(PROBES - echoed, PROBES)
        self._check_loss(echoed - len(round_trips), echoed)
        round_trip = statistics.median(round_trips)
        if abs(round_trip / ROUND_TRIP_S - 1) > ROUND_TRIP_TOLERANCE:
            raise CheckError(f"the link's round trip is {round_trip * 1000:.1f} ms")
        return (
            f"{1 - echoed / PROBES:.2%} lost to the target, "
            f"{1 - len(round_trips) / echoed:.2%} back, "
            f"{round_trip * 1000:.1f} ms of round trip"
        )


def _echo(
    near: socket.socket, far: socket.socket, spread_s: float
) -> tuple[int, list[float]]:
    """Returns how many probes reached `far`, and the round trips of those that came back."""
    echoed, round_trips = 0, []

    def receive(wait_s: float) -> bool:
        nonlocal echoed
        ready = select.select([near, far], [], [], max(0, wait_s))[0]
        if far in ready:
            far.send(far.recv(PROBE.size))
            echoed += 1
        if near in ready:
            sent_at = PROBE.unpack(near.recv(PROBE.size))[0]
            round_trips.append(time.monotonic() - sent_at)
        return bool(ready)

    for _ in range(PROBES // PROBE_BURST):
        for _ in range(PROBE_BURST):
            near.send(PROBE.pack(time.monotonic()))
        due = time.monotonic() + spread_s * PROBE_BURST / PROBES
        while receive(due - time.monotonic()):
            pass
    while receive(3 * ROUND_TRIP_S):
        pass
    return echoed, round_trips
