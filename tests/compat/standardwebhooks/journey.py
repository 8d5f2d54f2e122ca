"""Deliveries in each format verify, before and after a rotation; forged ones do not."""

from importlib.metadata import version

from bus import Receiver, create_event_type, expect, post
from standardwebhooks import (
    Webhook,
    WebhookVerificationError,
)


def verifies(secret: str, headers: dict[str, str], body: bytes) -> bool:
    try:
        Webhook(secret).verify(body, headers)
    except WebhookVerificationError:
        return False
    return True


for event_format in ["events", "cloudevents", "cloudevents_binary"]:
    events = f"/event-types/{event_format}/events"
    create_event_type(event_format, "undefined")
    receiver = Receiver(event_format, event_format)
    old = receiver.secret
    post(events, [{"note": "größer, before"}])
    headers, body = receiver.next()
    expect(verifies(old, headers, body), True)
    expect(verifies(old, headers, body.replace(b"before", b"forged")), False)
    expect(verifies(old, headers | {"webhook-id": "other"}, body), False)

    new = post(f"{receiver.path}/webhook/secret", {})["secret"]
    expect(verifies(new, headers, body), False)
    post(events, [{"note": "after"}])
    headers, body = receiver.next()
    expect(b"after" in body, True)
    expect([verifies(secret, headers, body) for secret in (old, new)], [True, True])

print(
    f"Standard Webhooks (Python)|{version('standardwebhooks')}|"
    "verify each format, refuse a changed body or id, verify with both secrets after a rotation"
)
