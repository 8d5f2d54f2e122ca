"""A feed that a service commits to its own table, from which `rioni outbox` publishes it."""

import json
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random

import psycopg
from harness.process import run

from .feed import Event, Feed, Producer
from .history import Outcome
from .postgres import Postgres
from .sidecars import Sidecars

INSERT = "INSERT INTO rioni_outbox (event_type, key, event) VALUES (%s, %s, %s)"
ROLLED_BACK_SHARE = 0.1


class OutboxFeed(Feed):
    mode, also = "outbox", ("not stored",)

    def __init__(
        self, binary: Path, sidecars: Sidecars, postgres: Postgres, database: str
    ) -> None:
        self._binary, self._sidecars = binary, sidecars
        self._postgres, self._database = postgres, database

    def create(self) -> None:
        nodes = self.workload.nodes
        nodes[0].retry("POST", "/event-types", self.definition(), also=409)
        with self._connect() as connection:
            connection.execute(
                run(str(self._binary), "outbox", "--print-table").encode()
            )
        # With several nodes, one outbox stands by. Each shares its node's link to Postgres.
        for number, node in enumerate(nodes[:2]):
            url = self._postgres.url_for(number, self._database)
            self._sidecars.add(
                "outbox",
                [self._binary, "outbox", "--url", node.url, *node.access.flags()],
                {"RIONI_OUTBOX_DATABASE_URL": url},
            )

    def producers(self) -> list[Producer]:
        """Two, so that a row can commit after one with a higher id has been published."""
        return [partial(self._write, name) for name in ("p", "q")]

    def has_arrived(self) -> bool:
        with self._connect() as connection:
            return not connection.execute("SELECT FROM rioni_outbox LIMIT 1").rowcount

    def _connect(self) -> psycopg.Connection:
        return psycopg.connect(
            self._postgres.direct_url(self._database), connect_timeout=3
        )

    def _write(self, producer: str, random: Random) -> None:
        batches = self.batches(producer, random)
        while not self.workload.stop_publishing.is_set():
            with suppress(psycopg.Error), self._connect() as connection:
                for events in batches:
                    self._transact(connection, events, random)
            self.workload.stop_publishing.wait(0.2)

    def _transact(
        self, connection: psycopg.Connection, events: list[Event], random: Random
    ) -> None:
        sent_at = self.history.now()
        outcome: Outcome = "not stored"
        try:
            for event in events:
                connection.execute(INSERT, (self.name, event["key"], json.dumps(event)))
            time.sleep(random.uniform(0, 0.2))
            if events[0]["n"] == 0 or random.random() < ROLLED_BACK_SHARE:
                connection.rollback()
            else:
                outcome = "unknown"
                connection.commit()
                outcome = "acknowledged"
        finally:
            self.record(sent_at, events, outcome)
