"""Books each change of an order, in sequence. Replicas share the partitions."""

import os
import time

import rioni
from events import ORDER_CHANGED, Order
from psycopg_pool import ConnectionPool

# An event comes again if a replica dies before its commit, so booking it twice must do nothing.
BOOK = """INSERT INTO ledger (order_id, version, status, cents, partition, replica)
          VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT (order_id, version) DO NOTHING"""


def book(message: rioni.Message[Order]) -> None:
    order, partition = message.event, message.partition
    time.sleep(0.04)  # In place of a call to the payment provider.
    # If the database is down, this raises, and the library tries the same event again.
    with database.connection() as db:
        entry = (order.id, order.version, order.status, order.cents)
        db.execute(BOOK, (*entry, partition, os.getpid()))
    print(f"booked order {order.id} as {order.status}, from partition {partition}")


database = ConnectionPool(os.environ["DATABASE_URL"], min_size=1, open=False)
with database, rioni.Client() as bus:
    bus.consumer(ORDER_CHANGED, owner="billing", start="begin").run(book)
