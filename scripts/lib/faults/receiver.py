"""The webhooks' endpoint, on loopback. It fails at random, and for every poison event."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

from harness import HOST

from .orders import seconds_early
from .workload import Workload

RETRIES = {
    "max_attempts": 4,
    "timeout_seconds": 2,
    "min_backoff_ms": 100,
    "max_backoff_ms": 200,
}
FAILURE_SHARE = 0.05


class Receiver(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, workload: Workload, random: Random) -> None:
        super().__init__((HOST, 0), _Handler)
        self.history, self.random = workload.history, Random(random.random())
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def delivery(self, mode: str, **fields: object) -> dict[str, object]:
        url = f"http://{HOST}:{self.server_port}/{mode}"
        return {"mode": "webhook", "url": url} | RETRIES | fields

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Receiver

    def handle(self) -> None:
        # Nodes die in the middle of requests.
        with suppress(OSError):
            super().handle()

    def do_POST(self) -> None:
        size = int(self.headers["Content-Length"])
        if len(text := self.rfile.read(size)) < size:
            return
        body = json.loads(text)
        events = body if isinstance(body, list) else [body]
        draw = self.server.random.random()
        accepted = draw > FAILURE_SHARE and not any(e["poison"] for e in events)
        # Recording before the reply keeps the requests in causal order.
        self.server.history.add(
            "delivery",
            mode=self.path.lstrip("/"),
            partition=self.headers["X-Rioni-Partition"],
            offset=self.headers["X-Rioni-Offset"],
            attempt=int(self.headers["X-Rioni-Attempt"]),
            events=[event["id"] for event in events],
            early_s=max(map(seconds_early, events)),
            accepted=accepted,
        )
        if draw < FAILURE_SHARE / 3:
            self.close_connection = True
            return
        self.send_response_only(204 if accepted else 500)
        if not accepted:
            self.send_header("Content-Length", "0")
        self.end_headers()
