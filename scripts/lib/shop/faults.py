"""What the shop goes through: a rolling deploy and kills, on a backlog."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPException

from harness import CheckError, say, wait_until
from harness.http_proxy import PUBLISH, Answer, Forward, Proxy, Request
from harness.process import Process

from . import PATIENCE_S
from .services import Shop

# In events of each partition. A replica handles 25 a second.
LEAST_BACKLOG, USUAL_BACKLOG = 30, 90
ORDERS_AT_ONCE = 150


def wait(what: str, condition: Callable[[], object]) -> None:
    if not wait_until(PATIENCE_S, condition, 0.2):
        raise CheckError(f"waited {PATIENCE_S} s in vain for {what}")


def smallest_backlog(shop: Shop) -> int | None:
    """None before billing has subscribed, and while the bus is down."""
    with suppress(CheckError, OSError, HTTPException):
        partitions = shop.stats("billing")["items"][0]["partitions"]
        return int(min(each.get("unconsumed_events", 0) for each in partitions))
    return None


@contextmanager
def backlog(shop: Shop) -> Iterator[None]:
    """Takes orders whenever billing is about to catch up."""
    is_over = threading.Event()

    def feed() -> None:
        shop.take_orders(2 * ORDERS_AT_ONCE)
        while not is_over.wait(0.3):
            least = smallest_backlog(shop)
            is_low = least is not None and least < USUAL_BACKLOG
            if is_low and shop.count("rioni_outbox") < ORDERS_AT_ONCE:
                shop.take_orders(ORDERS_AT_ONCE)

    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(feed)
        try:
            yield
        finally:
            is_over.set()
            feeding.result()


def await_booking(shop: Shop, replica: Process) -> None:
    rows = f"ledger WHERE replica = {replica.pid}"
    wait("a new billing replica to book an event", lambda: shop.count(rows))


def leave(shop: Shop, replica: Process) -> list[float]:
    """Returns how long each of the replica's partitions waited for the next one."""
    wait("a backlog", lambda: (smallest_backlog(shop) or 0) >= LEAST_BACKLOG)
    signalled = time.time()
    if status := replica.stop(PATIENCE_S):
        raise CheckError(f"billing ended with {status} after SIGTERM")
    # From the signal, or from the replica's last booking if that is later.
    query = f"""
        WITH entries AS (
            SELECT id, partition, replica, extract(epoch FROM booked_at) AS at FROM ledger
        ), last AS (
            SELECT DISTINCT ON (partition) * FROM entries
            WHERE at < {signalled} OR replica = {replica.pid} ORDER BY partition, id DESC
        )
        SELECT (SELECT min(at) FROM entries WHERE partition = last.partition AND id > last.id)
               - greatest(at, {signalled}), partition
        FROM last WHERE replica = {replica.pid}"""
    wait("its partitions to go on", lambda: all(gap for gap, _ in shop.rows(query)))
    if not (waits := [float(gap) for gap, _ in shop.rows(query)]):
        raise CheckError("a billing replica had no partition when it left")
    return waits


def deploy(shop: Shop) -> list[float]:
    """Replaces each billing replica, the new one first. Returns the partitions' waits."""
    for replica in shop.billing:
        await_booking(shop, replica)
    say("Deploying billing")
    waits = []
    for place, old in enumerate(shop.billing):
        shop.billing[place] = shop.start_billing()
        await_booking(shop, shop.billing[place])
        waits += leave(shop, old)
    return waits


def kill_in_mid_publish(shop: Shop, kill: Callable[[Process, Proxy], None]) -> None:
    """Calls `kill` once the bus has stored a batch, whose outbox never gets the reply."""
    is_done = threading.Event()

    def strike(
        outbox: Process, proxy: Proxy, request: Request, forward: Forward
    ) -> Answer | None:
        answer = forward(request)
        if is_done.is_set() or answer.status != 200 or "dry_run" in request.target:
            return answer
        kill(outbox, proxy)
        is_done.set()
        return None

    for outbox, proxy in shop.outboxes:
        proxy.intercept(PUBLISH, partial(strike, outbox, proxy))
    wait("an outbox to publish", is_done.is_set)


def kill_outboxes(shop: Shop) -> None:
    """The first stays dead until the standby has published, and then that one dies too."""
    say("Killing the active outbox, and then the other one")
    killed: list[Process] = []

    def kill(outbox: Process, proxy: Proxy) -> None:
        outbox.kill()
        killed.append(outbox)

    kill_in_mid_publish(shop, kill)
    kill_in_mid_publish(shop, kill)
    for outbox in killed:
        outbox.start()


def kill_consumers(shop: Shop) -> None:
    say("Killing a billing replica and the mail workers")
    wait("a backlog", lambda: smallest_backlog(shop))
    shop.billing[0].kill()
    shop.billing[0].start()

    def is_mailing() -> bool:
        return bool(shop.stats("mail")["delivery"]["leased_events"])

    wait("a mail to be under way", is_mailing)
    for worker in shop.mail:
        worker.kill()
    for worker in shop.mail:
        worker.start()


def kill_bus(shop: Shop) -> None:
    say("Killing the node that the outbox publishes to")

    def restart(outbox: Process, proxy: Proxy) -> None:
        [node] = (each for each in shop.nodes if each.port == proxy.server_port)
        node.process.kill()
        node.process.start()

    kill_in_mid_publish(shop, restart)
    wait("the bus to be back", lambda: smallest_backlog(shop) is not None)
