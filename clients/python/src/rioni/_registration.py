"""Creating an event type, or bringing its schema up to date."""

import json
from typing import Any

from ._bus import Bus, path
from ._errors import ApiError, RegistrationError
from ._event_types import EventType, Json, definition_of, schema_of
from ._http import Reply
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
    route = path("event-types", event_type.name)
    found = await _unless(404, bus, "GET", route)
    if found is None:
        definition = definition_of(event_type, owner)
        if created := await _unless(409, bus, "POST", "/event-types", definition):
            _log_warnings(event_type, created)
            return
        found = await bus.call("GET", route)  # Another replica was quicker.
    stored: Json = found.json
    if stored["category"] != event_type.category:
        raise RegistrationError(
            f"{event_type.name} has the category {stored['category']}, not {event_type.category}"
        )
    schema = schema_of(event_type)
    if json.loads(stored["schema"]["schema"]) == schema["schema"]:
        return
    # An old replica finds its schema among the earlier versions, and leaves the newer be.
    search = f"{route}/schemas?fetch=true"
    if await _unless(404, bus, "POST", search, schema):
        return
    try:
        _log_warnings(
            event_type,
            await bus.call("POST", f"{route}/schemas", schema, conflicts=True),
        )
    except ApiError as error:
        # Since the search, others may have stored this version and a newer one.
        if error.status != 422 or not await _unless(404, bus, "POST", search, schema):
            raise


async def _unless(
    status: int, bus: Bus, method: str, route: str, body: object = None
) -> Reply | None:
    try:
        return await bus.call(method, route, body)
    except ApiError as error:
        if error.status != status:
            raise
        return None


def _log_warnings(event_type: EventType[Any], reply: Reply) -> None:
    for warning in reply.headers.get_list("Warning"):
        log.warning("registering %s: %s", event_type.name, warning)
