"""The nodes, history, threads and subscriptions that the clients of one run share."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from random import Random
from typing import Any

from harness.client import Reply, subscription

from .access import ONLY_USER
from .history import History
from .node import Node
from .orders import LARGE, NAME


class Workload:
    def __init__(
        self, nodes: list[Node], history: History, random: Random, load: float
    ) -> None:
        self.nodes, self.history, self._random = nodes, history, random
        # The clients divide their pauses by this.
        self.load = load
        self.stop_publishing, self.stop = threading.Event(), threading.Event()
        # The subscriptions' paths, by the name of their mode.
        self.modes: dict[str, str] = {}
        # Set once every node has today's version.
        self.is_upgraded = threading.Event()
        # Asks for a poison event, which a subscription that starts late would have to wait for.
        self.wants_poison = threading.Event()
        self._pool = ThreadPoolExecutor(64)

    def start(self, work: Callable[[Random], None]) -> Future[None]:
        return self._pool.submit(work, Random(self._random.random()))

    def attempt(
        self, node: Node, method: str, path: str, body: object = None, **more: Any
    ) -> Reply:
        reply = node.attempt(method, path, body, **more)
        if reply.status == 500:
            self.history.add("probe", fault=path, claim="there is no 500", holds=False)
        return reply

    def subscribe(self, **fields: object) -> str:
        """Returns the subscription's path."""
        fields["authorization"] = {"admins": ONLY_USER, "readers": ONLY_USER}
        created = self.nodes[0].retry(
            "POST", "/subscriptions", subscription(NAME, **fields)
        )
        return f"/subscriptions/{created['id']}"

    def add_mode(
        self,
        name: str,
        kind: str,
        *,
        filtered: bool = False,
        after: dict[str, str] | None = None,
        **fields: object,
    ) -> str:
        """Creates a subscription that the checker judges by `kind`, and returns its path.

        It starts `after` an offset in each partition, or else at the beginning.
        """
        if after:
            fields["read_from"] = "cursors"
            fields["initial_cursors"] = [
                {"event_type": NAME, "partition": partition, "offset": offset}
                for partition, offset in after.items()
            ]
        if filtered:
            fields["filter"] = f"event.total > {LARGE}"
        self.modes[name] = self.subscribe(consumer_group=name, **fields)
        self.history.add(
            "mode", name=name, kind=kind, above=LARGE if filtered else None, after=after
        )
        return self.modes[name]
