"""fastavro publishes in both versions of the batch, and reads back as Avro and as JSON."""

import json
import os
import urllib.error
import urllib.request
from datetime import UTC, datetime
from decimal import Decimal
from importlib.metadata import version
from io import BytesIO
from typing import Any
from uuid import uuid4

import fastavro  # type: ignore[import-not-found]

AVRO = "application/avro-binary"
TIME = datetime(2024, 5, 6, 7, 8, 7, tzinfo=UTC)
FINGERPRINTS = [
    ["140bb3ddfd107df8", "5cfd16145b3fba56", "dcdcfc583923f971"],
    ["9c6b2afa57662485", "56e804ed54719440", "451a7f6089e7f57e"],
]
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
FIELDS = {
    "n": "long",
    "note": ["null", "string"],
    "total": MONEY,
    "at": {"type": "long", "logicalType": "timestamp-millis"},
    "state": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    "code": {"type": "fixed", "name": "Code", "size": 2},
    "weights": {"type": "map", "values": {"type": "array", "items": "double"}},
    "parent": ["null", "Order"],
}
ORDER = {
    "type": "record",
    "name": "Order",
    "namespace": "shop",
    "fields": [{"name": name, "type": of} for name, of in FIELDS.items()],
}
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def expect(actual: object, wanted: object) -> None:
    if actual != wanted:
        raise AssertionError(f"wanted {wanted!r}, got {actual!r}")


def call(path: str, headers: dict[str, str], body: bytes | None = None) -> Any:
    request = urllib.request.Request(os.environ["RIONI_URL"] + path, body, headers)
    try:
        return opener.open(request, timeout=15)
    except urllib.error.HTTPError as error:
        raise AssertionError(f"{path}: {error.code} {error.read()!r}") from error


def post(path: str, body: object, headers: dict[str, str] | None = None) -> Any:
    headers = {"content-type": "application/json", **(headers or {})}
    return call(path, headers, json.dumps(body).encode())


def header(schema: object) -> bytes:
    form = fastavro.schema.to_parsing_canonical_form(schema)
    return bytes.fromhex("c301" + fastavro.schema.fingerprint(form, "CRC-64-AVRO"))


def encode(schema: object, value: object) -> bytes:
    out = BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def batch_schemas(name: str) -> list[Any]:
    items = json.load(call(f"/avro-schemas/batch.{name}/versions", {}))["items"]
    return [item["avro_schema"] for item in items]


def order(n: int, as_json: bool = False) -> dict[str, object]:
    return {
        "n": n - 2**62,
        "note": "größer",
        "total": "\x04\xd2" if as_json else Decimal("12.34"),
        "at": 1714979287000 if as_json else TIME,
        "state": "PAID",
        "code": "\xff\x00" if as_json else b"\xff\x00",
        "weights": {"box": [0.1, -2.5], "bag": []},
        "parent": order(n - 1, as_json) if n else None,
    }


publishing, consumption = batch_schemas("publishing"), batch_schemas("consumption")
for batch, stream, wanted in zip(publishing, consumption, FINGERPRINTS, strict=True):
    envelope = batch["fields"][0]["type"]["items"]
    expect([header(schema)[2:].hex() for schema in [batch, envelope, stream]], wanted)

definition = {
    "name": "orders",
    "owning_application": "shop",
    "category": "business",
    "enrichment_strategies": ["metadata_enrichment"],
    "schema": {"type": "avro_schema", "schema": json.dumps(ORDER)},
}
post("/event-types", definition)
sent: list[Any] = []
for batch in publishing:
    # A payload may have a header of its own.
    for prefix in [b"", header(ORDER)]:
        metadata = {
            "occurred_at": TIME,
            "eid": uuid4(),
            "version": "1.0.0",
            "event_type": "orders",
            "parent_eids": [uuid4()],
        }
        payload = prefix + encode(ORDER, order(len(sent)))
        sent.append({"metadata": metadata, "payload": payload})
    body = header(batch) + encode(batch, {"events": sent[-2:]})
    call("/event-types/orders/events", {"content-type": AVRO}, body)

begin = {"x-nakadi-cursors": '[{"partition": "0", "offset": "BEGIN"}]'}
line = json.load(call("/event-types/orders/events?batch_limit=4&stream_limit=4", begin))
for n, (event, original) in enumerate(zip(line["events"], sent, strict=True)):
    metadata = event.pop("metadata")
    expect(event, order(n, as_json=True))
    expect(metadata["eid"], str(original["metadata"]["eid"]))
    expect(metadata["occurred_at"], "2024-05-06T07:08:07Z")

wish = {"owning_application": "bi", "event_types": ["orders"], "read_from": "begin"}
path = "/subscriptions/" + json.load(post("/subscriptions", wish))["id"]
with call(f"{path}/events", {"accept": AVRO}) as reply:
    stream_id = {"x-nakadi-streamid": reply.headers["x-nakadi-streamid"]}
    for original in sent:
        expect(reply.read(10), header(consumption[1]))
        message = fastavro.schemaless_reader(reply, consumption[1])
        [event] = message["events"]
        expect(event["payload"], original["payload"])
        expect(event["metadata"] | original["metadata"], event["metadata"])
        commit = post(f"{path}/cursors", {"items": [message["cursor"]]}, stream_id)
        expect(commit.status, 204)

print(
    f"fastavro (Python)|{version('fastavro')}|"
    "the six fingerprints, publish in both batch versions, read back as JSON, "
    "stream as Avro, commit"
)
