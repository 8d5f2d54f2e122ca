"""Another HTTP gateway that the user has started, and the checks that it is what the flags say."""

import os
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from harness import HOST, CheckError
from harness.client import Client, exchange

NAKADI, BRIDGE = "Nakadi", "the Strimzi Bridge"
# A path that only that kind of gateway has, and a word of its reply.
SIGNS = {
    NAKADI: ("/registry/partition-strategies", b"user_defined"),
    BRIDGE: ("/", b"bridge_version"),
}
LISTENING, ESTABLISHED = "0A", "01"


@dataclass(frozen=True)
class Gateway:
    name: str
    port: int
    pid: int

    @property
    def client(self) -> Client:
        return Client(self.port)


def _ports(pid: int, state: str) -> list[tuple[int, int]]:
    """The local and the remote port of each of the process's TCP sockets in that state."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            held.add(os.readlink(descriptor))
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = (x.split() for table in tables for x in table.read_text().splitlines()[1:])
    return [
        (int(row[1][-4:], 16), int(row[2][-4:], 16))
        for row in rows
        if row[3] == state and f"socket:[{row[9]}]" in held
    ]


def _port(url: str) -> int:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_local = parts.scheme == "http" and parts.hostname in (HOST, "localhost")
        if is_local and parts.path in ("", "/"):
            return parts.port or 80
    raise CheckError(
        f"{url!r} is not like http://{HOST}:PORT. "
        "A peer must run on this machine, where its CPU time can be read"
    )


def find(name: str, url: str, pid: int) -> Gateway:
    """A wrong process would show almost no CPU time, and so a splendid figure."""
    gateway = Gateway(name, _port(url), pid)
    try:
        listening = sorted({port for port, _ in _ports(pid, LISTENING)})
    except FileNotFoundError as error:
        raise CheckError(f"there is no process {pid} for {name}") from error
    except PermissionError as error:
        raise CheckError(f"process {pid} belongs to another user") from error
    if gateway.port not in listening:
        raise CheckError(
            f"process {pid} does not listen at {url}. Its ports: {listening or 'none'}"
        )
    path, word = SIGNS[name]
    try:
        with gateway.client.connect(timeout=10) as connection:
            reply = exchange(connection, "GET", path)
    except (OSError, HTTPException) as error:
        raise CheckError(f"{url} does not answer HTTP: {error!r}") from error
    if reply.status != 200 or word not in reply.content:
        raise CheckError(
            f"{url} is not {name} without authentication: GET {path} gave {reply.status}"
        )
    return gateway


def require_broker(gateway: Gateway, brokers: str) -> None:
    """Only a gateway that has just published is sure to have a connection."""
    wanted = {int(each.rpartition(":")[2]) for each in brokers.split(",")}
    if wanted.isdisjoint(remote for _, remote in _ports(gateway.pid, ESTABLISHED)):
        raise CheckError(f"{gateway.name} does not use the broker at {brokers}")
