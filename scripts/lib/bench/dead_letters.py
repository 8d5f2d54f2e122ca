"""Measures the replay of dead letters."""

import re
from functools import partial

from harness import CheckError
from harness.client import encode
from harness.node import Node

from . import backlog
from .comparison import delivering
from .driver import Phase
from .figures import Row, alternate
from .orders import sample
from .setup import Setup
from .stopwatch import Stopwatch, row

RECEIPT = re.compile(rb'"receipt":("[^"]+")')


def _settle(node: Node, path: str, count: int, action: str) -> None:
    """Receives `count` events, each exactly once, and acknowledges them with `action`."""
    request, texts, left = encode({"max_events": 1000, "wait_seconds": 30}), [], count
    item = b'{"receipt":%s,"action":"' + action.encode() + b'"}'
    with node.connect() as connection:
        while left > 0:
            texts.append(backlog.fetch(connection, f"{path}/receive", request))
            receipts = RECEIPT.findall(texts[-1])
            if not receipts:
                raise CheckError(f"{left} of {count} events did not come")
            acks = b'{"items":[%s]}' % b",".join(item % each for each in receipts)
            backlog.fetch(connection, f"{path}/acks", acks)
            left -= len(receipts)
    backlog.require_once(texts, range(count))


def _replay(setup: Setup, node: Node) -> Phase:
    count = setup.sizes.replayed
    with delivering(node, mode="queue") as path:
        _settle(node, path, count, "reject")
        watch = Stopwatch(setup, node.pid)
        node.call("POST", f"{path}/dead-letters/replay")
        phase = watch.stop(count)
        _settle(node, path, count, "accept")
        return phase


def replay(setup: Setup) -> list[Row]:
    with (
        setup.kafka_node() as node,
        backlog.filled(node, sample(setup), setup.sizes.replayed),
    ):
        runs = alternate(setup.rounds, {"replay": partial(_replay, setup, node)})
    return [row("replay", "Replaying all dead letters of a queue", runs)]
