"""A node that restarts on the same port, and requests that survive its faults."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any

from harness import HOST, CheckError, free_port, wait_until
from harness.client import JSON, Headers, Reply, StatusError, begin_cursors, encode
from harness.process import Environment, Process, plain_environment

from .access import Access
from .transport import Connect, NotSentError, Request, Response

LEASE_S = 10
BROKEN = (OSError, HTTPException, StatusError)
# The statuses of a request that was never sent, and of one that may have arrived.
NOT_SENT, NO_REPLY = -1, 0
SETTINGS = {
    "RIONI_LOG_FORMAT": "text",
    "RIONI_LEASE_MS": str(LEASE_S * 1000),
    "RIONI_STREAM_LEASE_MS": "5000",
    # The cleaner runs all the time.
    "RIONI_RETENTION_MIN_MS": "1000",
    "RIONI_COMPACTION_LAG_MS": "500",
    "RIONI_SEGMENT_MS": "2000",
    "RIONI_CLEANUP_INTERVAL_MS": "500",
    "RIONI_WEBHOOK_ALLOW_NETWORK": f"{HOST}/32",
}


class Node:
    def __init__(
        self, binary: Path, log: Path, settings: Environment, access: Access
    ) -> None:
        self.access, self.port = access, free_port()
        self._headers = JSON
        if credentials := access.credentials:
            settings = settings | credentials.node_settings
            token = credentials.token_file.read_text()
            self._headers = JSON | {"Authorization": f"Bearer {token}"}
        self.url = f"{'https' if credentials else 'http'}://{HOST}:{self.port}"
        self.settings = settings | SETTINGS
        self.process = Process([], log)
        self.install(binary, {}, access.transport)

    def install(self, binary: Path, changed: Environment, transport: Connect) -> None:
        """Chooses what the next start runs, and how it is called."""
        self.process.command = [binary, "serve", "--listen", f"{HOST}:{self.port}"]
        self.process.environment = plain_environment() | self.settings | changed
        self._transport = transport(self.port, self.access.tls())

    def start(self, extra: Environment | None = None) -> None:
        """Restarts the node if it exits while starting, as a supervisor would."""

        def is_up() -> bool:
            if not self.process.is_running():
                self.process.start(extra)
            return self.attempt("GET", "/health", timeout=1).status == 200

        if not wait_until(60, is_up, 0.05):
            raise CheckError(f"a node does not start: see {self.process.log}")

    def attempt(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        headers: Headers | None = None,
        timeout: float = 6,
    ) -> Reply:
        """Reports a failed connection as the status NOT_SENT or NO_REPLY. An empty header is left out."""
        content = body if body is None or isinstance(body, bytes) else encode(body)
        sent = {k: v for k, v in (self._headers | (headers or {})).items() if v}
        request = Request(method, path, content, sent, timeout)
        try:
            with self._transport.send(request) as got:
                reply = Reply(got.status, b"".join(got.chunks), got.headers)
        except NotSentError:
            return Reply(NOT_SENT)
        except BROKEN:
            return Reply(NO_REPLY)
        # Malformed JSON must fail the run even if the caller reads only the status.
        reply.json()
        return reply

    def retry(
        self, method: str, path: str, body: object = None, *, also: int = 200
    ) -> Any:
        """Repeats the request until it succeeds. `also` is the status of a repeat after a lost reply."""
        replies: list[Reply] = []

        def succeeds() -> bool:
            replies.append(self.attempt(method, path, body, timeout=45))
            return replies[-1].status in (200, 201, 204, also)

        if not wait_until(60, succeeds):
            raise CheckError(f"{method} {path} keeps failing: {replies[-1]}")
        return replies[-1].json()

    @contextmanager
    def stream(
        self, path: str, begin: Sequence[int | str] = (), timeout: float = 30
    ) -> Iterator[Response]:
        """Reads the partitions in `begin` from their beginning."""
        cursors = {"X-Nakadi-Cursors": begin_cursors(begin)} if begin else {}
        request = Request("GET", path, None, self._headers | cursors, timeout)
        with self._transport.send(request) as reply:
            if reply.status != 200:
                raise StatusError(f"GET {path}: {reply.status}")
            yield reply


def batches(reply: Response) -> Iterator[dict[str, Any]]:
    """Keep-alives too. A last line that was cut short is dropped, as a client would."""
    rest = b""
    for chunk in reply.chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from map(json.loads, lines)
