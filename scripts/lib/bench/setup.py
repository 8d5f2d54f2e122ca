"""The programs, the broker and the sizes of a run."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from harness.node import Node, fresh_node
from harness.storage import EMBEDDED, KAFKA

from .gateway import Gateway
from .sizes import Sizes
from .user_schema import UserSchema


@dataclass(frozen=True)
class Setup:
    binaries: Path
    brokers: str
    broker_pid: int | None
    sizes: Sizes
    # The numbers of the rounds to run, from 0.
    rounds: range
    # The binary of an earlier release, for the rows that compare with one.
    baseline: Path | None
    peers: tuple[Gateway, ...] = ()
    user_schema: UserSchema | None = None
    # Another build to run the nodes with. The drivers stay this build's.
    server: Path | None = None

    @property
    def common(self) -> "Setup":
        """The same for every build and round, as the key of what is done once in a run."""
        return replace(self, rounds=range(0), baseline=None, peers=(), server=None)

    @property
    def rioni(self) -> Path:
        return self.server or self.driver

    @property
    def driver(self) -> Path:
        return self.binaries / "rioni"

    @property
    def bare(self) -> Path:
        return self.binaries / "examples" / "bare"

    @property
    def deliveries(self) -> Path:
        return self.binaries / "examples" / "deliveries"

    def kafka_node(self, **settings: str) -> AbstractContextManager[Node]:
        return fresh_node(self.rioni, KAFKA, **settings)

    def embedded_node(self) -> AbstractContextManager[Node]:
        return fresh_node(self.rioni, EMBEDDED)
