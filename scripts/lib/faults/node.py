"""One `rioni serve` that comes back on the same port, and requests to it."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any

from . import HOST, CampaignError, free_port, within

LEASE_S = 10
BROKEN = (OSError, HTTPException)


@dataclass(frozen=True)
class Reply:
    # 0 if the request may have arrived but got no answer, and -1 if it was never sent.
    status: int
    body: Any = None
    warnings: str = ""


class Node:
    def __init__(self, binary: Path, log: Path, settings: dict[str, str]) -> None:
        self.binary, self.log, self.port = binary, log, free_port()
        ours = {k: v for k, v in os.environ.items() if not k.startswith("RIONI_")}
        self.environment = ours | settings
        self.environment |= {
            "RIONI_LISTEN": f"{HOST}:{self.port}",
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
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, more: dict[str, str] | None = None) -> None:
        """Starts it again if it gives up, as a supervisor would."""

        def is_up() -> bool:
            if not self.process or self.process.poll() is not None:
                with self.log.open("ab") as log:
                    self.process = subprocess.Popen(
                        [self.binary, "serve"],
                        env=self.environment | (more or {}),
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                    )
            return self.call("GET", "/health", timeout=1).status == 200

        if not within(40, is_up):
            raise CampaignError(f"a node does not start: see {self.log}")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    @contextmanager
    def paused(self) -> Iterator[None]:
        assert self.process
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def logged(self, text: str) -> int:
        return self.log.read_text(errors="replace").count(text)

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        headers: dict[str, str] | None = None,
        timeout: float = 6,
    ) -> Reply:
        with closing(HTTPConnection(HOST, self.port, timeout=timeout)) as connection:
            try:
                connection.connect()
            except OSError:
                return Reply(-1)
            try:
                sent = None if body is None else json.dumps(body)
                connection.request(method, path, sent, headers or {})
                reply = connection.getresponse()
                text = reply.read()
            except BROKEN:
                return Reply(0)
        is_json = "json" in reply.getheader("Content-Type", "")
        body = json.loads(text) if is_json and text else None
        return Reply(reply.status, body, reply.getheader("Warning", ""))

    def insist(
        self, method: str, path: str, body: object = None, *, also: int = 0
    ) -> Any:
        """Repeats the request until it works, or gets the status that a repeat would get."""
        replies: list[Reply] = []

        def works() -> bool:
            replies.append(self.call(method, path, body, timeout=45))
            return replies[-1].status in (200, 201, 204, also or 200)

        if not within(60, works):
            raise CampaignError(f"{method} {path} keeps failing: {replies[-1]}")
        return replies[-1].body

    @contextmanager
    def stream(
        self, path: str, cursors: object = None, timeout: float = 4
    ) -> Iterator[HTTPResponse]:
        """Raises one of BROKEN if the stream is refused or breaks."""
        headers = {"X-Nakadi-Cursors": json.dumps(cursors)} if cursors else {}
        with closing(HTTPConnection(HOST, self.port, timeout=timeout)) as connection:
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as reply:
                if reply.status != 200:
                    raise HTTPException(reply.status, reply.read())
                yield reply


def batches(reply: HTTPResponse) -> Iterator[dict[str, Any]]:
    """Keep-alives too. A last line that was cut short is dropped, as a client would."""
    return (json.loads(line) for line in reply if line.endswith(b"\n"))
