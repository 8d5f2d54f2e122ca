"""Input that is small as it is sent or stored, and large once it is read."""

import gzip
import uuid
from typing import Any

# The marker of single-object encoding, and the fingerprint of the publishing batch.
AVRO_HEADER = b"\xc3\x01" + (0x9C6B2AFA57662485).to_bytes(8, "big")
FLAG = {"name": "f" * 48, "type": "boolean"}
FLAGS = {"type": "array", "items": {"type": "record", "name": "Flag", "fields": [FLAG]}}
# One byte in Avro is 58 as JSON.
FLAGS_SCHEMA = {
    "type": "record",
    "name": "Flags",
    "fields": [{"name": "flags", "type": FLAGS}],
}


def _long(number: int) -> bytes:
    rest, out = number << 1, bytearray()
    while rest >= 0x80:
        out.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*out, rest])


def _sized(content: bytes) -> bytes:
    return _long(len(content)) + content


def avro_batch(event_type: str, events: int, flags: int, keys: int = 0) -> bytes:
    """`keys` is the number of empty partition keys in each event's metadata."""
    null = b"\0"
    key_list = b"\2" + _long(keys) + bytes(keys + 1) if keys else null
    metadata = [
        _long(1_710_495_687_000),
        _sized(str(uuid.uuid4()).encode()),
        null * 2,
        _sized(b"1.0.0"),
        null,
        _sized(event_type.encode()),
        null,
        key_list,
        null * 4,
    ]
    payload = _long(flags) + b"\1" * flags + b"\0"
    event = b"".join(metadata) + _sized(payload)
    return AVRO_HEADER + _long(events) + event * events + b"\0"


def gzipped(before: bytes, item: bytes, count: int, after: bytes) -> bytes:
    return gzip.compress(before + (item + b",") * (count - 1) + item + after)


def zstd_blanks(mib: int) -> bytes:
    """Blocks that each repeat one byte 128 Ki times, in a frame with a window of 128 MiB."""
    block, last = 128 * 1024 << 3 | 1 << 1, 1
    blocks = [block] * (8 * mib - 1) + [block | last]
    head = b"\x28\xb5\x2f\xfd\x00" + bytes([17 << 3])
    return head + b"".join(each.to_bytes(3, "little") + b" " for each in blocks)


def heavy_schema() -> dict[str, Any]:
    """Its 75 KB compile to about 60 MiB, because each keyword keeps its path."""
    inner = {str(n): {"minLength": 1} for n in range(600)}
    return {"properties": {"k" * 50_000: {"properties": inner}}}
