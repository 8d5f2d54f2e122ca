"""Calls to the bus at RIONI_URL, and a webhook receiver on loopback."""

import json
import os
import queue
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

DEADLINE_SECONDS = 15
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def expect(actual: object, wanted: object) -> None:
    if actual != wanted:
        raise AssertionError(f"wanted {wanted!r}, got {actual!r}")


def call(path: str, headers: dict[str, str], body: bytes | None = None) -> bytes:
    request = urllib.request.Request(os.environ["RIONI_URL"] + path, body, headers)
    try:
        with opener.open(request, timeout=DEADLINE_SECONDS) as reply:
            return bytes(reply.read())
    except urllib.error.HTTPError as error:
        raise AssertionError(f"{path}: {error.code} {error.read()!r}") from error


def post(path: str, body: object) -> Any:
    headers = {"content-type": "application/json"}
    return json.loads(call(path, headers, json.dumps(body).encode()) or "null")


def create_event_type(name: str, category: str) -> None:
    schema = {"properties": {"n": {"type": "integer"}, "note": {"type": "string"}}}
    enriched = category != "undefined"
    definition = {
        "name": name,
        "owning_application": "shop",
        "category": category,
        "compatibility_mode": "compatible",
        "enrichment_strategies": ["metadata_enrichment"] if enriched else [],
        "schema": {"type": "json_schema", "schema": json.dumps(schema)},
    }
    post("/event-types", definition)


class Receiver:
    """A webhook subscription, and the endpoint that it delivers to."""

    def __init__(self, event_type: str, event_format: str) -> None:
        self.requests: queue.Queue[tuple[dict[str, str], bytes]] = queue.Queue()
        requests = self.requests

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                requests.put((dict(self.headers), body))
                self.send_response(204)
                self.end_headers()

            def log_request(self, code: int | str = "", size: int | str = "") -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        subscription = {
            "owning_application": "billing",
            "consumer_group": event_format,
            "event_types": [event_type],
            "read_from": "begin",
            "delivery": {
                "mode": "webhook",
                "url": f"http://127.0.0.1:{server.server_port}/",
                "format": event_format,
                "batch_limit": 1,
            },
        }
        created = post("/subscriptions", subscription)
        self.path = f"/subscriptions/{created['id']}"
        self.secret: str = created["secret"]

    def next(self) -> tuple[dict[str, str], bytes]:
        return self.requests.get(timeout=DEADLINE_SECONDS)
