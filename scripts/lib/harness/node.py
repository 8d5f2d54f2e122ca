"""Runs `rioni serve` on a free loopback port."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from . import HOST, TIMEOUT_S, free_port, say
from .client import Client
from .process import Environment, Process, plain_environment
from .storage import fresh_storage


class Node(Client):
    def __init__(self, binary: Path, log: Path, settings: Environment) -> None:
        super().__init__(free_port())
        # Settings are variables, which keeps the database's password off the command line.
        self.settings = settings
        command = [str(binary), "serve", "--listen", f"{HOST}:{self.port}"]
        self.process = Process(command, log, plain_environment() | settings)

    @property
    def pid(self) -> int:
        return self.process.pid


def serving(
    process: Process, client: Client, name: str
) -> AbstractContextManager[None]:
    """Runs a node during the block, which begins once the client finds it healthy."""

    def is_healthy() -> bool:
        with suppress(ConnectionError):
            client.call("GET", "/health")
            return True
        return False

    def show_log(log: str) -> None:
        say(f"The log of {name} ends:\n{log[-2000:]}")

    return process.running(is_healthy, TIMEOUT_S, show_log)


@contextmanager
def serve(binary: Path, settings: Environment) -> Iterator[Node]:
    with tempfile.NamedTemporaryFile(prefix="rioni-log.") as log:
        node = Node(binary, Path(log.name), settings)
        with serving(node.process, node, node.url):
            yield node


@contextmanager
def fresh_node(binary: Path, backend: str, **settings: str) -> Iterator[Node]:
    with fresh_storage(backend) as storage, serve(binary, settings | storage) as node:
        yield node
