"""One running `rioni serve`, and plain requests to it."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from . import BenchError, say

HOST = "127.0.0.1"
TIMEOUT_S = 120
CONNECTIONS = 8

# A method, a path and a body.
Request = tuple[str, str, bytes | None]


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def plain_environment() -> dict[str, str]:
    """Ours, without the variables that would change Rioni's defaults."""
    return {k: v for k, v in os.environ.items() if not k.startswith("RIONI_")}


@dataclass(frozen=True)
class Node:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def call(self, method: str, path: str, body: bytes | None = None) -> Any:
        return self._in_turn([(method, path, body)])[0]

    def call_all(self, requests: Sequence[Request]) -> list[Any]:
        """Uses several connections, so the replies come in no particular order."""
        shares = [requests[first::CONNECTIONS] for first in range(CONNECTIONS)]
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            return [r for replies in pool.map(self._in_turn, shares) for r in replies]

    def _in_turn(self, requests: Sequence[Request]) -> list[Any]:
        replies = []
        with closing(HTTPConnection(HOST, self.port, timeout=TIMEOUT_S)) as connection:
            for method, path, body in requests:
                headers = {"Content-Type": "application/json"}
                connection.request(method, path, body, headers)
                reply = connection.getresponse()
                text = reply.read().decode()
                # 207 is a batch that was only partly stored.
                if reply.status not in (200, 201, 204):
                    raise BenchError(f"{method} {path}: {reply.status} {text[:500]}")
                is_json = "json" in reply.getheader("Content-Type", "")
                replies.append(json.loads(text) if text and is_json else None)
        return replies


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as held:
        return int(held.getsockname()[1])


def _await_health(node: Node, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        try:
            node.call("GET", "/health")
        except ConnectionError:
            time.sleep(0.02)
        else:
            return
    raise BenchError("a node did not start")


@contextmanager
def serve(rioni: Path, settings: dict[str, str]) -> Iterator[Node]:
    """Settings are variables, which keeps the database's password off the command line."""
    port = _free_port()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [rioni, "serve", "--listen", f"{HOST}:{port}"],
            env=plain_environment() | settings,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            node = Node(process.pid, port)
            _await_health(node, process)
            yield node
        except Exception:
            log.seek(0)
            tail = log.read()[-2000:].decode(errors="replace")
            say(f"The log of {node.url} ends:\n{tail}")
            raise
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
