"""Replaces the last release under load, one node at a time."""

import re
import time
from functools import partial
from pathlib import Path

from harness.client import subscription

from .orders import NAME
from .testbed import Fault, Testbed, breaking
from .transport import Http1
from .workers import BY_KEY, DELIVERIES


def install_release(testbed: Testbed, released: Path) -> None:
    for node in testbed.nodes:
        # The release knows neither HTTP/2 nor a second host of Postgres.
        url = node.settings.get("RIONI_DATABASE_URL")
        older = {"RIONI_DATABASE_URL": re.sub(",[^/]*", "", url)} if url else {}
        node.install(released, older, Http1)


def fault(binary: Path) -> Fault:
    # An old node cannot start again, and the relays and outboxes start afterwards.
    return Fault(partial(_upgrade, binary), breaking("node", "relay", "outbox"))


def _upgrade(binary: Path, testbed: Testbed) -> None:
    nodes = testbed.random.sample(testbed.nodes, len(testbed.nodes))
    # The release gets time to leave open leases, cursors and dead letters behind.
    time.sleep(testbed.random.uniform(1, 3))
    for done, node in enumerate(nodes, 1):
        if testbed.random.random() < 0.5:
            node.process.kill()
        else:
            testbed.probe("the old node stops cleanly", node.process.stop() == 0)
        node.install(binary, {}, node.access.transport)
        node.start()
        if done < len(nodes):
            by_key = subscription(
                NAME, consumer_group="early", delivery=DELIVERIES[BY_KEY]
            )
            reply = node.attempt("POST", "/subscriptions", by_key, timeout=30)
            testbed.probe("order by key waits for the old nodes", reply.status == 503)
            testbed.wait_out_fault()
            testbed.await_service(
                f"{testbed.fault}, with {done} of {len(nodes)} nodes new"
            )
