"""A feed that is published in Avro's binary encoding, and read as JSON."""

from datetime import UTC, datetime
from io import BytesIO
from random import Random
from typing import Any
from uuid import uuid4

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

from .feed import Event, Feed, Producer

FIELDS = {"id": "string", "key": "string", "n": "long", "note": ["null", "string"]}
SCHEMA = {
    "type": "record",
    "name": "Event",
    "fields": [{"name": name, "type": of} for name, of in FIELDS.items()],
}
BINARY = {"Content-Type": "application/avro-binary"}


class AvroFeed(Feed):
    mode, is_newer = "avro", False

    def create(self) -> None:
        definition = self.definition(
            schema=SCHEMA,
            kind="avro_schema",
            category="business",
            enrichment_strategies=["metadata_enrichment"],
        )
        node = self.workload.nodes[0]
        node.retry("POST", "/event-types", definition, also=409)
        batch = node.retry("GET", "/avro-schemas/batch.publishing/versions/1")[
            "avro_schema"
        ]
        digest = fingerprint(to_parsing_canonical_form(batch), "CRC-64-AVRO")
        self._header = bytes.fromhex(f"c301{digest}")
        self._batch_schema = fastavro.parse_schema(batch)

    def producers(self) -> list[Producer]:
        return [self._publish]

    def _publish(self, random: Random) -> None:
        for events in self.batches("p", random):
            envelopes = {"events": [self._envelope(event) for event in events]}
            body = self._header + _encode(self._batch_schema, envelopes)
            self.publish_once(self.workload.nodes, events, body, BINARY, random)

    def _envelope(self, event: Event) -> dict[str, object]:
        metadata = {
            "occurred_at": datetime.now(UTC),
            "eid": uuid4(),
            "version": "1.0.0",
            "event_type": self.name,
            "partition_keys": [event["key"]],
        }
        return {"metadata": metadata, "payload": _encode(SCHEMA, event)}


def _encode(schema: Any, value: object) -> bytes:
    out = BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()
