"""A node that restarts on the same port, and requests that survive its faults."""

import json
from collections.abc import Iterator
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any

import harness.node
from harness import HOST, CheckError, wait_until
from harness.client import Headers, Reply, StatusError, exchange
from harness.process import Environment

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


class Node(harness.node.Node):
    def __init__(self, binary: Path, log: Path, settings: Environment) -> None:
        super().__init__(binary, log, settings | SETTINGS)

    def start(self, extra: Environment | None = None) -> None:
        """Restarts the node if it exits while starting, as a supervisor would."""

        def is_up() -> bool:
            if not self.process.is_running():
                self.process.start(extra)
            return self.attempt("GET", "/health", timeout=1).status == 200

        if not wait_until(40, is_up):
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
        """Reports a failed connection as the status NOT_SENT or NO_REPLY."""
        with self.connect(timeout) as connection:
            try:
                connection.connect()
            except OSError:
                return Reply(NOT_SENT)
            try:
                reply = exchange(connection, method, path, body, headers)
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


def batches(reply: HTTPResponse) -> Iterator[dict[str, Any]]:
    """Keep-alives too. A last line that was cut short is dropped, as a client would."""
    return (json.loads(line) for line in reply if line.endswith(b"\n"))
