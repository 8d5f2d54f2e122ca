"""Blocking requests to Rioni's API, and their common bodies."""

import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPMessage, HTTPResponse, HTTPSConnection
from ssl import SSLContext
from typing import Any

from . import HOST, TIMEOUT_S, CheckError

CONNECTIONS = 8
OWNER = "checks"
JSON = {"Content-Type": "application/json"}

Headers = dict[str, str]
# A method, a path and a body.
Request = tuple[str, str, object]


class StatusError(CheckError):
    """A reply had an unexpected status."""


@dataclass(frozen=True)
class Reply:
    status: int
    content: bytes = b""
    headers: HTTPMessage = field(default_factory=HTTPMessage, repr=False)

    def json(self) -> Any:
        """Returns None if the reply is empty or has another content type."""
        is_json = "json" in self.headers.get("Content-Type", "")
        return json.loads(self.content.decode()) if is_json and self.content else None


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def event_type(
    name: str, schema: object = None, kind: str = "json_schema", **fields: object
) -> dict[str, object]:
    return {
        "name": name,
        "owning_application": OWNER,
        "category": "undefined",
        "schema": {"type": kind, "schema": encode(schema or {}).decode()},
    } | fields


def subscription(type_name: str, **fields: object) -> dict[str, object]:
    own = {"owning_application": OWNER, "event_types": [type_name]}
    return {**own, "read_from": "begin", **fields}


def begin_cursors(partitions: Iterable[int | str]) -> str:
    return json.dumps([{"partition": str(p), "offset": "BEGIN"} for p in partitions])


def exchange(
    connection: HTTPConnection,
    method: str,
    path: str,
    body: object = None,
    headers: Headers | None = None,
) -> Reply:
    """Sends bytes as they are, and any other body as JSON."""
    content = body if body is None or isinstance(body, bytes) else encode(body)
    connection.request(method, path, content, JSON | (headers or {}))
    reply = connection.getresponse()
    return Reply(reply.status, reply.read(), reply.headers)


class Client:
    def __init__(
        self, port: int, tls: SSLContext | None = None, token: str = ""
    ) -> None:
        self.port, self._tls = port, tls
        self._credentials = {"Authorization": f"Bearer {token}"} if token else {}
        self.url = f"{'https' if tls else 'http'}://{HOST}:{port}"

    def connect(self, timeout: float = TIMEOUT_S) -> closing[HTTPConnection]:
        return closing(
            HTTPSConnection(HOST, self.port, timeout=timeout, context=self._tls)
            if self._tls
            else HTTPConnection(HOST, self.port, timeout=timeout)
        )

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Returns the reply's JSON, and raises unless the request succeeded."""
        return self._call_each([(method, path, body)])[0]

    def call_all(self, requests: Sequence[Request]) -> list[Any]:
        """Uses several connections, so the replies come in no particular order."""
        shares = [requests[first::CONNECTIONS] for first in range(CONNECTIONS)]
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            return [r for replies in pool.map(self._call_each, shares) for r in replies]

    def _call_each(self, requests: Sequence[Request]) -> list[Any]:
        replies = []
        with self.connect() as connection:
            for method, path, body in requests:
                reply = exchange(connection, method, path, body, self._credentials)
                # 207 is a batch that was only partly stored.
                if reply.status not in (200, 201, 204):
                    text = reply.content.decode()[:500]
                    raise StatusError(f"{method} {path}: {reply.status} {text}")
                replies.append(reply.json())
        return replies

    @contextmanager
    def stream(
        self, path: str, begin: Sequence[int | str] = (), timeout: float = TIMEOUT_S
    ) -> Iterator[HTTPResponse]:
        """Reads the partitions in `begin` from their beginning."""
        headers = {"X-Nakadi-Cursors": begin_cursors(begin)} if begin else {}
        with self.connect(timeout) as connection:
            connection.request("GET", path, headers=headers | self._credentials)
            with connection.getresponse() as reply:
                if reply.status != 200:
                    raise StatusError(f"GET {path}: {reply.status} {reply.read(500)!r}")
                yield reply

    def create_event_type(
        self, name: str, schema: object = None, partitions: int = 1, **fields: Any
    ) -> None:
        definition = event_type(name, schema, partition_count=partitions, **fields)
        self.call("POST", "/event-types", definition)

    def subscribe(self, type_name: str, **fields: object) -> str:
        """Returns the subscription's path."""
        created = self.call("POST", "/subscriptions", subscription(type_name, **fields))
        return f"/subscriptions/{created['id']}"

    def event_counts(self, type_name: str) -> list[int]:
        """Returns how many events each partition has taken, in the order of the partitions."""
        partitions = self.call("GET", f"/event-types/{type_name}/partitions")
        partitions.sort(key=lambda each: int(each["partition"]))
        newest = (each["newest_available_offset"] for each in partitions)
        return [int(offset.split("-", 2)[2]) + 1 for offset in newest]

    def read_events(self, type_name: str) -> list[Any]:
        """Returns all that the event type holds, in order for each partition."""
        path = f"/event-types/{type_name}"
        newest = {
            each["partition"]: each["newest_available_offset"]
            for each in self.call("GET", f"{path}/partitions")
            if not each["newest_available_offset"].endswith("--1")
        }
        events = []
        query = f"from=begin&batch_flush_timeout=1&stream_timeout={TIMEOUT_S}"
        with self.stream(f"{path}/events?{query}") as stream:
            while newest and (line := stream.readline()):
                batch = json.loads(line)
                events += batch.get("events", [])
                partition = batch["cursor"]["partition"]
                if batch["cursor"]["offset"] >= newest.get(partition, ""):
                    newest.pop(partition, None)
        if newest:
            raise CheckError(f"a stream of {type_name} did not reach {newest}")
        return events
