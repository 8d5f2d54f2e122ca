"""What a run has to work with, and fresh buses made of it."""

import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from . import BenchError
from .node import TIMEOUT_S, Node, serve
from .sizes import Sizes


@dataclass(frozen=True)
class Lab:
    binaries: Path
    brokers: str
    broker_pid: int | None
    database_url: str
    sizes: Sizes
    rounds: int

    @property
    def rioni(self) -> Path:
        return self.binaries / "rioni"

    @property
    def bare(self) -> Path:
        return self.binaries / "examples" / "bare"

    def sql(self, statement: str) -> str:
        url = urlsplit(self.database_url)
        public = url._replace(netloc=url.netloc.replace(f":{url.password}@", "@"))
        secret = {"PGPASSWORD": unquote(url.password)} if url.password else {}
        done = subprocess.run(
            ["psql", "-XAtq", "--no-password", "-c", statement, public.geturl()],
            env=os.environ | secret,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
            check=False,
        )
        if done.returncode:
            raise BenchError(f"{statement}: {done.stderr.strip()}")
        return done.stdout.strip()

    @contextmanager
    def cluster(self) -> Iterator["Cluster"]:
        name = f"rioni_bench_{secrets.token_hex(4)}"
        self.sql(f"CREATE DATABASE {name}")
        try:
            yield Cluster(self, name)
        finally:
            self.sql(f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def kafka_node(self, **more: str) -> Iterator[Node]:
        with self.cluster() as cluster, cluster.node(**more) as node:
            yield node

    @contextmanager
    def embedded_node(self) -> Iterator[Node]:
        with (
            tempfile.TemporaryDirectory(prefix="rioni-bench.") as directory,
            serve(self.rioni, {"RIONI_DATA_DIR": directory}) as node,
        ):
            yield node


@dataclass(frozen=True)
class Cluster:
    """A database and a topic prefix of its own, which its nodes share."""

    lab: Lab
    name: str

    def node(self, **more: str) -> AbstractContextManager[Node]:
        url = urlsplit(self.lab.database_url)._replace(path=f"/{self.name}")
        settings = {
            "RIONI_DATABASE_URL": url.geturl(),
            "RIONI_KAFKA_BROKERS": self.lab.brokers,
            "RIONI_KAFKA_TOPIC_PREFIX": self.name.replace("_", "-"),
        }
        return serve(self.lab.rioni, settings | more)

    def database_port(self) -> int:
        return urlsplit(self.lab.database_url).port or 5432

    def database_connections(self) -> int:
        ours = f"datname = '{self.name}' AND backend_type = 'client backend'"
        return int(self.lab.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {ours}"))
