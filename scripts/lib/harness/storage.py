"""Empty storage for a node: a directory, or a database and a topic prefix."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from . import TIMEOUT_S
from .process import Environment, run

EMBEDDED, KAFKA = "embedded", "kafka"


def psql(database_url: str) -> tuple[list[str], Environment]:
    """Returns a command and its environment, which keeps the password off the command line."""
    url = urlsplit(database_url)
    public = url._replace(netloc=url.netloc.replace(f":{url.password}@", "@"))
    secret = {"PGPASSWORD": unquote(url.password)} if url.password else {}
    flags = ["-XAtq", "--no-password", "-v", "ON_ERROR_STOP=1"]
    return ["psql", *flags, public.geturl()], os.environ | secret


def sql(statement: str, database_url: str = "") -> str:
    """The default database is the one that scripts/services has started."""
    command, env = psql(database_url or os.environ["RIONI_TEST_DATABASE_URL"])
    return run(*command, stdin=statement, env=env, timeout=TIMEOUT_S).strip()


@contextmanager
def fresh_database() -> Iterator[str]:
    """Yields the database's URL."""
    server = urlsplit(os.environ["RIONI_TEST_DATABASE_URL"])
    name = f"rioni_check_{secrets.token_hex(4)}"
    sql(f"CREATE DATABASE {name}")
    try:
        yield server._replace(path=f"/{name}").geturl()
    finally:
        sql(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def fresh_storage(backend: str) -> Iterator[Environment]:
    """Yields the settings with which nodes use the storage."""
    if backend == EMBEDDED:
        with tempfile.TemporaryDirectory(prefix="rioni-check.") as directory:
            yield {"RIONI_DATA_DIR": directory}
        return
    with fresh_database() as url:
        yield {
            "RIONI_DATABASE_URL": url,
            "RIONI_KAFKA_BROKERS": os.environ["RIONI_TEST_KAFKA_BROKERS"],
            "RIONI_KAFKA_TOPIC_PREFIX": urlsplit(url).path[1:].replace("_", "-"),
        }
