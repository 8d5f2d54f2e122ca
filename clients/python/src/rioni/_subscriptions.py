"""Creating or finding a subscription."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict

from ._bus import Bus, path
from ._errors import ApiError
from ._event_types import EventType, Json, check_category
from ._models import check_readable
from ._options import warn_of_unapplied
from ._retry import log

Source = EventType[Any] | str
Sources = Source | Sequence[Source]


class SubscriptionOptions(TypedDict, total=False):
    owner: str
    group: str
    start: Literal["end", "begin"] | datetime
    filter: str | None
    settings: Mapping[str, Any]
    subscription_id: str


class Delivery(TypedDict, total=False):
    """The settings of a queue, as the API names them."""

    lease_seconds: int
    max_attempts: int
    max_open_events: int
    min_backoff_ms: int
    max_backoff_ms: int
    ordering: Literal["none", "key"]
    ordering_key: str
    not_before: str
    delay_seconds: int


@dataclass(frozen=True)
class Subscription:
    id: str
    event_types: Mapping[str, EventType[Any] | None]
    """None stands for untyped JSON."""
    delivery: Json

    def route(self, *rest: str) -> str:
        return path("subscriptions", self.id, *rest)


def time_text(when: str | datetime) -> str:
    if isinstance(when, str):
        return when
    if when.utcoffset() is None:
        raise ValueError("a time needs its zone, such as tzinfo=timezone.utc")
    return when.isoformat()


async def subscribe(
    bus: Bus,
    sources: Sources,
    queue: Delivery | None,
    *,
    owner: str | None = None,
    group: str | None = None,
    start: str | datetime | None = None,
    filter: str | None = None,
    settings: Mapping[str, Any] | None = None,
    subscription_id: str | None = None,
) -> Subscription:
    listed = [sources] if isinstance(sources, str | EventType) else sources
    models = {it.name: it for it in listed if isinstance(it, EventType)}
    names = [it if isinstance(it, str) else it.name for it in listed]
    for typed in models.values():
        await _check_model(bus, typed)
    if subscription_id is not None:
        if owner or group or start or filter or settings or queue:
            raise ValueError(
                "a subscription_id names a subscription that has its settings"
            )
        reply = await bus.call("GET", path("subscriptions", subscription_id))
    elif owner and names:
        wanted: Json = {
            "owning_application": owner,
            "consumer_group": group or "default",
            "event_types": names,
            "read_from": time_text(start or "end"),
        }
        if filter:
            wanted["filter"] = filter
        if queue is not None:
            wanted["delivery"] = {"mode": "queue", **queue}
        reply = await bus.call("POST", "/subscriptions", wanted | dict(settings or {}))
        reply.log_warnings(f"subscribing to {', '.join(names)}")
        if settings and reply.status != 201:
            what = f"the subscription {reply.json['id']}"
            warn_of_unapplied(what, settings, reply.json)
    else:
        raise ValueError("give event types and an owner, or a subscription_id")

    stored: Json = reply.json
    if names and set(names) != set(stored["event_types"]):
        raise ValueError(f"the subscription reads {stored['event_types']}, not {names}")
    subscription = Subscription(
        stored["id"],
        {name: models.get(name) for name in stored["event_types"]},
        stored.get("delivery") or {},
    )
    mode = subscription.delivery.get("mode", "stream")
    needed = "stream" if queue is None else "queue"
    if mode != needed:
        raise ValueError(
            f"the subscription {subscription.id} is a {mode}, not a {needed}"
        )
    if queue is None:
        await _fix_start(bus, subscription, is_new=reply.status == 201)
    return subscription


async def _check_model(bus: Bus, typed: EventType[Any]) -> None:
    try:
        stored = (await bus.call("GET", path("event-types", typed.name))).json
    except ApiError as error:
        if error.status != 403:
            raise
        log.warning("the category of %s is not checked: %s", typed.name, error)
        check_readable(typed.model, "")
    else:
        check_category(typed, stored)
        check_readable(typed.model, stored["schema"]["schema"])


async def _fix_start(bus: Bus, subscription: Subscription, is_new: bool) -> None:
    route = subscription.route("cursors")
    try:
        # An existing one too: its creator may have died before this step.
        if is_new or not (await bus.call("GET", route)).json["items"]:
            await bus.call("PATCH", route, {"items": []}, conflicts=True)
    except ApiError as error:
        if error.status != 403:
            raise
        log.warning("the subscription starts only with its first stream: %s", error)
