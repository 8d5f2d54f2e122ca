"""Creating an event type, or bringing its schema up to date."""

import json
from typing import Any

from ._bus import Bus, path
from ._errors import ApiError, RegistrationError
from ._event_types import EventType, Json, check_category, definition_of, schema_of
from ._http import Reply
from ._options import warn_of_unapplied
from ._retry import log


async def register(bus: Bus, event_type: EventType[Any], owner: str) -> None:
    try:
        await _register(bus, event_type, owner)
    except ApiError as error:
        if error.status not in (400, 422):
            raise
        refusal = f"the bus refuses {event_type.model.__name__} for {event_type.name}"
        raise RegistrationError(f"{refusal}: {error.detail}", error.status) from None


async def _register(bus: Bus, event_type: EventType[Any], owner: str) -> None:
    activity = f"registering {event_type.name}"
    route = path("event-types", event_type.name)
    definition = definition_of(event_type, owner)
    found = await _unless(404, bus, "GET", route)
    if found is None:
        if created := await _unless(409, bus, "POST", "/event-types", definition):
            created.log_warnings(activity)
            return
        found = await bus.call("GET", route)  # Another replica was quicker.
    stored: Json = found.json
    check_category(event_type, stored)
    _check_keys(event_type, definition, stored)
    warn_of_unapplied(event_type.name, event_type.settings, stored)
    schema = schema_of(event_type)
    if json.loads(stored["schema"]["schema"]) == schema["schema"]:
        return
    # An old replica finds its schema among the earlier versions, and leaves the newer be.
    search = f"{route}/schemas?fetch=true"
    if await _unless(404, bus, "POST", search, schema):
        return
    try:
        added = await bus.call("POST", f"{route}/schemas", schema, conflicts=True)
        added.log_warnings(activity)
    except ApiError as error:
        # Since the search, others may have stored this version and a newer one.
        if error.status != 422 or not await _unless(404, bus, "POST", search, schema):
            raise


def _check_keys(event_type: EventType[Any], wanted: Json, stored: Json) -> None:
    """Registering never moves keys or starts to compact, so it says where the type differs."""
    name, count = event_type.name, stored.get("partition_count")
    how = f"with `rioni apply` or PUT /event-types/{name}"
    is_compacted = "compact" in stored.get("cleanup_policy", "")
    if event_type.compaction_key and not is_compacted:
        raise RegistrationError(
            f"{name} is not compacted, so its compaction_key would have no effect: "
            f"set its cleanup_policy to compact_and_delete {how}"
        )
    if wanted.get("partition_strategy") == "hash":
        declared = _partitioned_by(wanted, is_compacted)
        actual = _partitioned_by(stored, is_compacted)
        change = {
            key: value
            for key, value in wanted.items()
            if key in ("partition_strategy", "partition_key_fields", "partition_hash")
        }
        advice = f"set {json.dumps(change)} {how}"
        if actual == "random" and count != 1:
            raise RegistrationError(
                f"{name} spreads its events over its partitions at random, so those "
                f"with the same key would not stay in order: {advice}"
            )
        if actual != declared:
            log.warning(
                "%s is partitioned by %s, not by %s: %s", name, actual, declared, advice
            )
    if count and count < wanted["partition_count"]:
        log.warning(
            "%s has %d of the %d declared partitions: add more with "
            "PUT /event-types/%s/partition-count",
            name,
            count,
            wanted["partition_count"],
            name,
        )


def _partitioned_by(definition: Json, is_compacted: bool) -> str:
    strategy: str = definition.get("partition_strategy", "random")
    if strategy != "hash":
        return strategy
    if is_compacted and definition.get("partition_hash") == "murmur2":
        return "metadata.partition_compaction_key"
    return ", ".join(definition.get("partition_key_fields", ()))


async def _unless(
    status: int, bus: Bus, method: str, route: str, body: object = None
) -> Reply | None:
    try:
        return await bus.call(method, route, body)
    except ApiError as error:
        if error.status != status:
            raise
        return None
