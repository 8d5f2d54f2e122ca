"""Registers the event type, and a webhook for the partner at the given URL. Prints its secret."""

import os
import sys

import httpx
import rioni
from events import ORDER_CHANGED

with rioni.Client() as bus:
    bus.register(ORDER_CHANGED, owner="orders")

webhook = {
    "owning_application": "partner",
    "event_types": [ORDER_CHANGED.name],
    "read_from": "begin",
    "filter": 'event.data.status == "paid"',
    "delivery": {
        "mode": "webhook",
        "url": sys.argv[1],
        # The partner has no business with the customer's address.
        "fields": ["metadata.eid", "data.id", "data.cents"],
        "timeout_seconds": 5,
    },
}
reply = httpx.post(f"{os.environ['RIONI_URL']}/subscriptions", json=webhook)
print(reply.raise_for_status().json()["secret"])
