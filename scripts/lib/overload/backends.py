"""A fresh node on either back end."""

import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bench.node import Node, serve

from bench import BenchError

EMBEDDED, KAFKA = "embedded", "kafka"


@dataclass(frozen=True)
class Bus:
    node: Node
    # None on the embedded store.
    database_url: str | None


@contextmanager
def psql(database_url: str, statements: str) -> Iterator[None]:
    """Runs the statements, and keeps their session open."""
    url = urlsplit(database_url)
    public = url._replace(netloc=url.netloc.replace(f":{url.password}@", "@"))
    secret = {"PGPASSWORD": unquote(url.password)} if url.password else {}
    with subprocess.Popen(
        ["psql", "-XAtq", "--no-password", "-v", "ON_ERROR_STOP=1", public.geturl()],
        env=os.environ | secret,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as session:
        assert session.stdin and session.stdout
        print(f"{statements};\n\\echo done", file=session.stdin, flush=True)
        if "done\n" not in session.stdout:
            raise BenchError(f"psql failed: {statements}")
        yield


@contextmanager
def fresh_bus(binary: Path, backend: str, settings: dict[str, str]) -> Iterator[Bus]:
    with fresh_storage(backend) as storage, serve(binary, settings | storage) as node:
        yield Bus(node, storage.get("RIONI_DATABASE_URL"))


@contextmanager
def fresh_storage(backend: str) -> Iterator[dict[str, str]]:
    """The settings with which a node uses it."""
    if backend == EMBEDDED:
        with tempfile.TemporaryDirectory(prefix="rioni-overload.") as directory:
            yield {"RIONI_DATA_DIR": directory}
        return
    server = os.environ["RIONI_TEST_DATABASE_URL"]
    name = f"rioni_overload_{secrets.token_hex(4)}"
    url = urlsplit(server)._replace(path=f"/{name}").geturl()
    shared = {
        "RIONI_DATABASE_URL": url,
        "RIONI_KAFKA_BROKERS": os.environ["RIONI_TEST_KAFKA_BROKERS"],
        "RIONI_KAFKA_TOPIC_PREFIX": name.replace("_", "-"),
    }
    with psql(server, f"CREATE DATABASE {name}"):
        pass
    try:
        yield shared
    finally:
        with psql(server, f"DROP DATABASE {name} WITH (FORCE)"):
            pass
