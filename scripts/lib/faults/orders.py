"""The event type that all clients share, its events, and the outcomes of publishing them."""

import time
from datetime import UTC, datetime
from functools import cache
from zlib import crc32

from harness.client import Reply, event_type

from .access import ONLY_USER
from .history import Outcome
from .node import NO_REPLY

NAME = "orders"
TYPE_PATH = f"/event-types/{NAME}"
# A filter's threshold, which about a quarter of the totals pass.
LARGE = 150
# Each key moves one event for each round trip, and all together must outrun the publishers on a busy machine.
CUSTOMERS = 120


def order(name: str, *, valid: bool = True, poison: bool = False) -> dict[str, object]:
    """A poison event passes every filter, and no queue worker or webhook accepts it."""
    total = LARGE + 1 if poison else crc32(name.encode()) % 200
    members = {"id": name, "valid": valid, "poison": poison, "total": total}
    return members | {"customer": customer(name), "run_at": _run_at(name)}


def customer(name: str) -> int:
    """An ordering key, whose events are spread over the partitions."""
    return crc32(name.encode()[::-1]) % CUSTOMERS


@cache
def _run_at(name: str) -> str | None:
    """One event in 25 is due up to three seconds after it was made. A repeat has the same time."""
    draw = crc32(f"{name} at".encode())
    if draw % 25:
        return None
    return datetime.fromtimestamp(time.time() + draw % 3001 / 1000, UTC).isoformat()


def seconds_early(event: dict[str, object]) -> float:
    """How long it is until the event is due, or 0."""
    if not (run_at := event["run_at"]):
        return 0
    return max(datetime.fromisoformat(str(run_at)).timestamp() - time.time(), 0)


def definition(name: str, partitions: int | None) -> dict[str, object]:
    properties = {"id": {"type": "string"}, "valid": {"enum": [True]}}
    return event_type(
        name,
        {"required": ["id"], "properties": properties},
        partition_strategy="hash",
        partition_key_fields=["id"],
        partition_count=partitions,
        authorization=dict.fromkeys(("admins", "writers", "readers"), ONLY_USER),
    )


def outcomes(reply: Reply, count: int) -> list[Outcome]:
    """Believes the reply, so that the checker reports a denied write that was stored."""

    def of_item(item: dict[str, str]) -> Outcome:
        if item["publishing_status"] == "submitted":
            return "acknowledged"
        return "unknown" if "may have been stored" in item["detail"] else "not stored"

    match reply.status:
        case 200:
            return ["acknowledged"] * count
        case 207:
            return [of_item(item) for item in reply.json()]
        case 422:
            return ["invalid"] * count
    text = str(reply.json())
    is_in_doubt = reply.status == NO_REPLY or "may have taken effect" in text
    return ["unknown" if is_in_doubt else "not stored"] * count
