"""One copy over the lossy link: a transport, a direction and a loss."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness import CheckError, say
from harness.process import plain_environment

from . import events
from .namespace import DEFAULT_CONGESTION, Namespace
from .sites import PORT, Credentials, Site, serve
from .wire import Counts, Wire

TCP, TCP_BBR, QUIC = TRANSPORTS = ("tcp", "tcp-bbr", "quic")
PUSH, PULL = DIRECTIONS = ("push", "pull")
POLL_S = 0.1


@dataclass(frozen=True)
class Cell:
    transport: str
    direction: str
    loss_percent: float

    def __str__(self) -> str:
        return f"{self.transport}, {self.direction}, {self.loss_percent:g}%"

    @property
    def far_end(self) -> str:
        return "to" if self.direction == PUSH else "from"

    @property
    def tcp_flags(self) -> list[str]:
        return ["--tcp-congestion=bbr"] if self.transport == TCP_BBR else []

    def node_flags(self, end: str, space: Namespace) -> list[str]:
        if self.transport == QUIC and end == self.far_end:
            return [f"--quic-listen={space.address}:{PORT}"]
        return self.tcp_flags

    def relay_flags(self) -> list[str]:
        return [f"--quic={self.far_end}"] if self.transport == QUIC else self.tcp_flags


@dataclass
class Testbed:
    binary: Path
    directory: Path
    source: Namespace
    target: Namespace
    credentials: Credentials
    limit_s: float
    _originals: list[int] = field(default_factory=list, init=False)
    # By partition and number of events.
    _digests: dict[tuple[int, int], str] = field(default_factory=dict, init=False)
    _relays: int = field(default=0, init=False)

    def fill(self, count: int, partitions: int) -> None:
        data = self.directory / "source"
        with serve(self.binary, self.source, self.credentials, data) as source:
            events.fill(source, count, partitions)
            self._originals = events.counts(source)
        if sum(self._originals) != count:
            raise CheckError("the source was not filled")

    def measure(self, cell: Cell, wire: Wire) -> float:
        """Returns the events a second, and raises if the copy differs."""
        with self._sites(cell) as (source, target):
            with wire.connected() as packets:
                drops = self._device_drops()
                with self._relay(cell) as relay:
                    copied, seconds = self._watch(cell, relay, target)
                drops = self._device_drops() - drops
            self._compare(cell, source, target)
        # TCP may collapse so far that no batch arrives in time.
        if not copied and (cell.transport == QUIC or not cell.loss_percent):
            raise CheckError(f"{cell}: no event was copied")
        if cell.transport == QUIC:
            _check_udp(cell, packets[0])
        verdict = "equal to the source's" if copied else "nothing to compare"
        say(
            f"{cell}: {copied / seconds:,.0f} events/s "
            f"({copied:,} in {seconds:.1f} s, {verdict})\n"
            f"  packets to the target: {packets[0]}\n  packets back: {packets[1]}"
        )
        if drops:
            say(f"  the wire was short of CPU, and its devices dropped {drops:,} more")
        return copied / seconds

    def _device_drops(self) -> int:
        return self.source.device_drops() + self.target.device_drops()

    @contextmanager
    def _sites(self, cell: Cell) -> Iterator[tuple[Site, Site]]:
        """The source starts anew on its events, since its flags depend on the cell."""
        with (
            tempfile.TemporaryDirectory(dir=self.directory) as empty,
            serve(
                self.binary,
                self.source,
                self.credentials,
                self.directory / "source",
                cell.node_flags("from", self.source),
            ) as source,
            serve(
                self.binary,
                self.target,
                self.credentials,
                Path(empty),
                cell.node_flags("to", self.target),
            ) as target,
        ):
            yield source, target

    @contextmanager
    def _relay(self, cell: Cell) -> Iterator[subprocess.Popen[bytes]]:
        self._relays += 1
        flags = ["--create", f"--name=cell-{self._relays}", *cell.relay_flags()]
        for end, space in ("from", self.source), ("to", self.target):
            flags += [
                f"--{end}=https://{space.address}:{PORT}{events.PATH}",
                f"--{end}-ca-file={self.credentials.certificate}",
                f"--{end}-token-file={self.credentials.relay_token}",
            ]
        home = self.source if cell.direction == PUSH else self.target
        with subprocess.Popen(
            home.command(str(self.binary), "relay", *flags),
            env=plain_environment()
            | {"NO_PROXY": f"{self.source.address},{self.target.address}"},
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
        ) as relay:
            try:
                yield relay
            finally:
                relay.kill()

    def _watch(
        self, cell: Cell, relay: subprocess.Popen[bytes], target: Site
    ) -> tuple[int, float]:
        """Returns the events copied and the seconds taken, at the last event or the limit."""
        started, copied, seconds = time.monotonic(), 0, 0.0
        while copied < sum(self._originals) and seconds < self.limit_s:
            time.sleep(POLL_S)
            if relay.poll() is not None:
                raise CheckError(f"{cell}: the relay ended with {relay.returncode}")
            copied = sum(events.counts(target))
            seconds = time.monotonic() - started
        if copied and cell.transport != QUIC:
            wanted = "bbr" if cell.transport == TCP_BBR else DEFAULT_CONGESTION
            if not self.source.uses_congestion_control(wanted, self.target):
                raise CheckError(f"{cell}: the events were not sent with {wanted}")
        return copied, seconds

    def _compare(self, cell: Cell, source: Site, target: Site) -> None:
        """Each partition of the target must be a prefix of the source's."""
        counts = events.counts(target)
        if counts and len(counts) != len(self._originals):
            raise CheckError(f"{cell}: the copy has {len(counts)} partitions")
        for partition, (count, most) in enumerate(zip(counts, self._originals)):
            prefix = partition, min(count, most)
            if prefix not in self._digests:
                self._digests[prefix] = events.digest(source, *prefix)
            copy = events.digest(target, partition, count)
            if copy != self._digests[prefix]:
                raise CheckError(
                    f"{cell}: the copy differs\n"
                    f"partition {partition} has {copy}, not {self._digests[prefix]}"
                )


def _check_udp(cell: Cell, packets: Counts) -> None:
    if packets.udp < packets.passed * 0.9:
        raise CheckError(
            f"{cell}: only {packets.udp:,} of {packets.passed:,} packets were UDP"
        )
