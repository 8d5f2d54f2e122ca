"""What a back end builds one seed's testbed from."""

from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from harness.process import Environment

from .access import Access
from .avro import AvroFeed
from .feed import Feed
from .history import History
from .node import Node
from .outbox import OutboxFeed
from .postgres import Postgres
from .relays import RelayIn, RelayOut
from .sidecars import Sidecars
from .testbed import Testbed


@dataclass
class Setup:
    binary: Path
    # The directory of disk.so and clock.so.
    shims: Path
    work: Path
    postgres: Postgres
    access: Access
    history: History
    random: Random
    _databases: list[str] = field(default_factory=list)

    def node(self, name: str, settings: Environment) -> Node:
        return Node(self.binary, self.work / f"{name}.log", settings, self.access)

    def create_database(self, purpose: str) -> str:
        name = f"{self.work.name.replace('-', '_')}_{purpose}"
        self.postgres.create_database(name)
        self._databases.append(name)
        return name

    def drop_databases(self) -> None:
        """Each later standby would have to copy them."""
        for name in self._databases:
            self.postgres.drop_database(name)

    def testbed(self, nodes: list[Node], *own_feeds: Feed) -> Testbed:
        site = self.node(
            "second-site", {"RIONI_DATA_DIR": str(self.work / "second-site")}
        )
        sidecars = Sidecars(self.work, self.history, site)
        feeds = [
            AvroFeed(),
            OutboxFeed(
                self.binary, sidecars, self.postgres, self.create_database("shop")
            ),
            RelayOut(self.binary, sidecars, site),
            RelayIn(self.binary, sidecars, site),
            *own_feeds,
        ]
        return Testbed(nodes, self.history, self.shims, sidecars, feeds, self.random)
