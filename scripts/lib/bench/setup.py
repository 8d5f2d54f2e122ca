"""The programs, the broker and the sizes of a run."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from harness.node import Node, fresh_node
from harness.storage import EMBEDDED, KAFKA

from .sizes import Sizes


@dataclass(frozen=True)
class Setup:
    binaries: Path
    brokers: str
    broker_pid: int | None
    sizes: Sizes
    rounds: int
    # The binary of an earlier release, for the rows that compare with one.
    baseline: Path | None

    @property
    def rioni(self) -> Path:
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
