"""Two relays between the tested bus and a second site, which is one embedded node."""

from pathlib import Path
from random import Random

from .feed import Event, Feed, Producer
from .node import Node
from .orders import NAME
from .sidecars import Sidecars


class _Relayed(Feed):
    def __init__(self, binary: Path, sidecars: Sidecars, site: Node) -> None:
        self._binary, self._sidecars, self.site = binary, sidecars, site
        self._source_log: dict[str, list[Event]] | None = None

    def relay(self, source: Node, target: Node) -> None:
        self._source = source
        ends = ["--from", source.url + self.path, "--to", target.url + self.path]
        flags = [*source.access.flags("from-"), *target.access.flags("to-")]
        self._sidecars.add(
            "relay", [self._binary, "relay", "--create", *ends, *flags], {}
        )

    def has_arrived(self) -> bool:
        if self._source_log is None:
            self._source_log = self.read(self._source)
            self.record_log("source", self._source_log)
        owed = {e["id"] for events in self._source_log.values() for e in events}
        fetched = (
            record["events"]
            for record in self.history.records[:]
            if record["is"] == "fetched" and record["mode"] == self.mode
        )
        return not owed.difference(*fetched)


class RelayOut(_Relayed):
    """Copies the shared event type, through its changes of partitions and timelines."""

    mode, kind, name = "relay out", "copy", NAME
    query = "batch_limit=20&batch_flush_timeout=1&max_uncommitted_events=2000"

    def create(self) -> None:
        self.relay(self.workload.nodes[0], self.site)

    def targets(self) -> list[Node]:
        return [self.site]

    def producers(self) -> list[Producer]:
        return []


class RelayIn(_Relayed):
    mode = "relay in"

    def create(self) -> None:
        self.site.retry("POST", "/event-types", self.definition(), also=409)
        self.relay(self.site, self.workload.nodes[-1])

    def producers(self) -> list[Producer]:
        return [self._publish]

    def _publish(self, random: Random) -> None:
        for events in self.batches("p", random):
            self.publish_once([self.site], events, events, {}, random)
