"""Network namespaces, each with a TUN device that leads to the other."""

import ctypes
import json
import os
import secrets
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from harness import CheckError
from harness.process import run

DEVICE = "wire"
# Linux's usual default, which some machines change.
DEFAULT_CONGESTION = "cubic"
CLONE_NEWNET = 0x40000000
# Holds a sender's bursts while the wire's program waits for a core.
DEVICE_QUEUE_PACKETS = 20_000

_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Namespace:
    name: str
    address: str

    @property
    def path(self) -> str:
        return f"/var/run/netns/{self.name}"

    def command(self, *command: str) -> list[str]:
        return ["nsenter", f"--net={self.path}", *command]

    def ip(self, arguments: str) -> str:
        return run(*self.command("ip", *arguments.split()))

    def new_socket(self, kind: socket.SocketKind) -> socket.socket:
        def enter_and_open() -> socket.socket:
            with open(self.path) as space:
                if _libc.setns(space.fileno(), CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), f"cannot enter {self.name}")
            return socket.socket(socket.AF_INET, kind)

        # Only this thread enters the namespace, and the socket stays in it.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter_and_open).result()

    def _device(self) -> Any:
        return json.loads(self.ip(f"-json -statistics link show {DEVICE}"))[0]

    def is_connected(self) -> bool:
        return bool(self._device()["operstate"] in ("UP", "UNKNOWN"))

    def device_drops(self) -> int:
        """Counts the packets that the device could not hand to the wire."""
        return int(self._device()["stats64"]["tx"]["dropped"])

    def uses_congestion_control(self, name: str, peer: "Namespace") -> bool:
        sockets = run(*self.command("ss", "-Htin", "dst", peer.address))
        return name in sockets.split()


def _configure(space: Namespace, peer: Namespace) -> None:
    space.ip("link set lo up")
    space.ip(f"tuntap add {DEVICE} mode tun")
    space.ip(f"link set {DEVICE} mtu 1500 txqueuelen {DEVICE_QUEUE_PACKETS} up")
    space.ip(f"address add {space.address}/32 dev {DEVICE}")
    space.ip(f"route add {peer.address} dev {DEVICE} congctl {DEFAULT_CONGESTION}")
    # What TCP learned of one link must not carry over to the next.
    run(*space.command("tee", "/proc/sys/net/ipv4/tcp_no_metrics_save"), stdin="1")


@contextmanager
def two_namespaces() -> Iterator[tuple[Namespace, Namespace]]:
    """Yields the source's and the target's."""
    prefix = f"rioni-{secrets.token_hex(4)}"
    source = Namespace(f"{prefix}-source", "192.0.2.1")
    target = Namespace(f"{prefix}-target", "192.0.2.2")
    try:
        try:
            for space, peer in (source, target), (target, source):
                run("ip", "netns", "add", space.name)
                _configure(space, peer)
        except CheckError as error:
            raise CheckError(
                "--lossy makes network namespaces with TUN devices, which takes root, "
                "or CAP_SYS_ADMIN, CAP_NET_ADMIN and /dev/net/tun in a container.\n"
                f"{error}".strip()
            ) from error
        yield source, target
    finally:
        for space in source, target:
            if os.path.exists(space.path):
                run("ip", "netns", "delete", space.name)
