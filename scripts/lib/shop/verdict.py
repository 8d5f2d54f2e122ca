"""Compares what the shop's database has committed with what everyone else has seen."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from harness.client import Client, exchange

from . import EVENT_TYPE
from .services import Shop

MAX_WAIT_S = 2
# Longer than any lease that a killed process leaves behind.
STALL_S = 30

# An order's id and a version.
Change = tuple[int, int]


@dataclass(frozen=True)
class Seen:
    booked: list[Change]
    mailed: set[int]
    verified: set[int]
    outbox_rows: int

    @classmethod
    def now(cls, shop: Shop) -> "Seen":
        ledger = shop.rows("SELECT order_id, version FROM ledger ORDER BY id")
        return cls(
            [(int(order), int(version)) for order, version in ledger],
            shop.printed("mail", r"that order (\d+) has shipped"),
            shop.printed("partner", r"verified that order (\d+) paid"),
            shop.count("rioni_outbox"),
        )


def settle(shop: Shop, changes: set[Change]) -> Seen:
    """Waits until everything has arrived, or nothing more does."""
    orders = {order for order, _ in changes}
    seen, since = Seen.now(shop), time.monotonic()
    while time.monotonic() < since + STALL_S and (
        seen.outbox_rows
        or changes - set(seen.booked)
        or orders - (seen.mailed & seen.verified)
    ):
        time.sleep(0.5)
        if (latest := Seen.now(shop)) != seen:
            seen, since = latest, time.monotonic()
    return seen


def out_of_order(changes: Iterable[Change]) -> list[int]:
    versions = defaultdict(list)
    for order, version in changes:
        versions[order].append(version)
    return [order for order, own in versions.items() if own != sorted(own)]


def forged_status(shop: Shop) -> int:
    headers = {
        "webhook-id": "forged",
        "webhook-timestamp": str(int(time.time())),
        "webhook-signature": f"v1,{'A' * 43}=",
    }
    with Client(shop.partner_port).connect() as connection:
        event = {"data": {"id": 0, "cents": 1}}
        return exchange(connection, "POST", "/", event, headers).status


def judge(shop: Shop, waits: list[float]) -> bool:
    """Prints a line for each check."""
    table = shop.rows("SELECT id, version FROM orders")
    changes = {(int(o), v + 1) for o, last in table for v in range(int(last))}
    orders = {order for order, _ in changes}
    seen = settle(shop, changes)
    events = shop.bus.read_events(EVENT_TYPE)
    stored = [(event["data"]["id"], event["data"]["version"]) for event in events]
    rolled_back = shop.printed("orders", r"order (\d+) is sold out")
    late = shop.printed("orders", r"order (\d+) is under review")
    appeared = (
        {order for order, _ in stored + seen.booked} | seen.mailed | seen.verified
    )
    repeats = [change for change, count in Counter(stored).items() if count > 1]
    subscriptions = shop.bus.call("GET", "/subscriptions")["items"]
    parked = [
        letter["reason"]
        for each in subscriptions
        for letter in shop.bus.call("GET", f"/subscriptions/{each['id']}/dead-letters")[
            "items"
        ]
    ]
    unexercised = {"rollback": rolled_back, "late commit": late}

    # Each with what violates it.
    checks: dict[str, Collection[Any]] = {
        f"{len(rolled_back)} orders were rolled back, and {len(late)} committed late": [
            f"no {what}" for what, found in unexercised.items() if not found
        ],
        f"The bus has all {len(changes)} committed changes": changes - set(stored),
        "The bus has no change twice": repeats,
        "The outbox is empty": shop.rows("SELECT key, cause FROM rioni_outbox"),
        "No rolled-back order appears anywhere": appeared - orders,
        "Billing booked every change": changes - set(seen.booked),
        "Billing saw each order's changes in order": out_of_order(seen.booked),
        f"Mail went out for all {len(orders)} orders": orders - seen.mailed,
        "The partner verified every payment": orders - seen.verified,
        "The partner refuses a wrong signature": {forged_status(shop)} - {401},
        "Nothing is parked": parked,
        f"No partition waited over {MAX_WAIT_S} s for a replica that left cleanly "
        f"(the longest of {len(waits)} waits: {max(waits):.2f} s)": [
            round(wait, 2) for wait in waits if wait > MAX_WAIT_S
        ],
    }
    for claim, violations in checks.items():
        examples = f": {len(violations)} against, such as {sorted(violations)[:5]}"
        print(f"FAILED  {claim}{examples}" if violations else f"ok      {claim}")
    return not any(checks.values())
