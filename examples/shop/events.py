"""The shop's event type: one data-change event for each change of an order."""

from typing import Literal

import rioni
from pydantic import BaseModel


class Order(BaseModel):
    id: int
    version: int
    status: Literal["placed", "paid", "shipped"]
    customer: str
    cents: int


# All changes of one order go to one partition, which keeps them in order.
ORDER_CHANGED = rioni.EventType(
    "shop.order-changed", Order, category="data", partition_key="id", partitions=6
)
