"""Takes orders. Each change and its event are one transaction, so this never calls the bus."""

import argparse
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from events import ORDER_CHANGED, Order
from psycopg import Connection, Rollback
from psycopg.rows import class_row
from psycopg_pool import ConnectionPool

PLACE = "INSERT INTO orders (customer, cents) VALUES (%s, %s) RETURNING *"
ADVANCE = (
    "UPDATE orders SET status = %s, version = version + 1 WHERE id = %s RETURNING *"
)


def change(db: Connection, statement: str, *values: object) -> Order:
    """The order's row comes first: its lock keeps the order's events in sequence."""
    rows = db.cursor(row_factory=class_row(Order))
    [order] = rows.execute(statement, values).fetchall()
    data_op = "C" if order.version == 1 else "U"
    db.execute(
        "INSERT INTO rioni_outbox (event_type, key, data_op, event) VALUES (%s, %s, %s, %s)",
        (ORDER_CHANGED.name, str(order.id), data_op, order.model_dump_json()),
    )
    return order


def say(order: Order, text: str) -> None:
    # One write, so that the lines of threads do not mix.
    sys.stdout.write(f"order {order.id} {text}\n")


def serve_customer(db: Connection) -> None:
    customer = f"customer{random.randrange(100)}@example.com"
    with db.transaction():
        order = change(db, PLACE, customer, random.randrange(500, 20_000))
        is_sold_out = order.id % 10 == 4
        if is_sold_out:
            say(order, "is sold out, and rolled back with its event")
            raise Rollback
        if order.id % 25 == 2:
            say(order, "is under review, and commits after later orders")
            time.sleep(1.5)
    if is_sold_out:
        return
    say(order, "placed")
    for status in "paid", "shipped":
        with db.transaction():
            change(db, ADVANCE, status, order.id)
        say(order, status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--per-second", type=float, default=1)
    options = parser.parse_args()
    database = ConnectionPool(os.environ["DATABASE_URL"], max_size=16, open=False)
    start = time.monotonic()

    def arrive(number: int) -> None:
        time.sleep(max(0, start + number / options.per_second - time.monotonic()))
        with database.connection() as db:
            serve_customer(db)

    with database, ThreadPoolExecutor(16) as clerks:
        list(clerks.map(arrive, range(options.count)))


if __name__ == "__main__":
    main()
