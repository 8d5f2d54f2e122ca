"""The nodes under test, and the faults that both back ends share."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from random import Random

from harness import CheckError, wait_until

from .feed import Feed
from .history import History
from .node import BROKEN, LEASE_S, Node, batches
from .orders import definition
from .sidecars import Sidecars


@dataclass(frozen=True)
class Testbed:
    """Each fault gets a copy, with the fields from `random` on as its own."""

    nodes: list[Node]
    history: History
    # The directory of disk.so and clock.so.
    shims: Path
    sidecars: Sidecars
    feeds: list[Feed]
    random: Random
    fault: str = ""
    # Called once the fault is in force and its probes are done. A second fault may then strike.
    in_force: Callable[[], None] = lambda: None
    # Waits for any second fault to end and for service to return, or else ends the run.
    await_service: Callable[[str], None] = lambda _: None

    def wait_out_fault(self) -> None:
        """Sleeps while a fault lasts: usually a few seconds, sometimes longer than any lease."""
        self.in_force()
        if len(self.nodes) == 1:
            time.sleep(self.random.uniform(0.3, 1.5))
        else:
            is_long = self.random.random() < 0.15
            time.sleep(LEASE_S + 2 if is_long else self.random.uniform(1, 6))

    def probe(self, claim: str, holds: object) -> None:
        self.history.add("probe", fault=self.fault, claim=claim, holds=bool(holds))

    @contextmanager
    def spare_type(self, creator: Node | None = None) -> Iterator[str]:
        """Yields the path of a temporary event type, for a fault that destroys events."""
        name = f"spare-x{self.random.getrandbits(32):x}"
        (creator or self.nodes[0]).retry(
            "POST", "/event-types", definition(name, 1), also=409
        )
        yield f"/event-types/{name}"
        self.nodes[0].retry("DELETE", f"/event-types/{name}", also=404)


@dataclass(frozen=True)
class Fault:
    # Returns once the fault is healed.
    inject: Callable[[Testbed], None]
    # What it breaks. Two faults that share a part never overlap.
    parts: frozenset[str]
    # Whether another may strike while this one is in force.
    can_lead: bool = True
    # Whether it can strike while another is in force, since it needs no service to begin.
    can_join: bool = False


def breaking(*parts: str) -> frozenset[str]:
    return frozenset(parts)


def read_spare(node: Node, path: str) -> list[dict[str, str]]:
    """Returns the event type's first event, if it arrives within a few seconds."""
    query = "stream_limit=1&batch_flush_timeout=5&stream_timeout=5"
    with suppress(*BROKEN), node.stream(f"{path}/events?{query}", [0], 8) as reply:
        return [event for batch in batches(reply) for event in batch.get("events", [])]
    return []


def kill_node(testbed: Testbed) -> None:
    node = testbed.random.choice(testbed.nodes)
    node.process.kill()
    testbed.wait_out_fault()
    node.start()


def pause_node(testbed: Testbed) -> None:
    with testbed.random.choice(testbed.nodes).process.paused():
        testbed.wait_out_fault()


def wrong_clock(testbed: Testbed) -> None:
    node = testbed.random.choice(testbed.nodes)
    skew_s = testbed.random.choice((-86_400, -3600, 3600, 86_400))
    inherited = node.process.environment.get("LD_PRELOAD", "")
    preload = f"{inherited} {testbed.shims / 'clock.so'}"
    began_at = testbed.history.now()
    node.process.kill()
    node.start({"LD_PRELOAD": preload, "CLOCK_SKEW_S": str(skew_s)})
    with testbed.spare_type(node) as path:
        node.retry("POST", f"{path}/events", [{"id": "now"}])
        created = datetime.fromisoformat(node.retry("GET", path)["created_at"])
        if abs(created.timestamp() - time.time() - skew_s) > 600:
            raise CheckError("the node's clock is not wrong")
        testbed.probe("the node serves", wait_until(20, lambda: read_spare(node, path)))
    testbed.wait_out_fault()
    node.process.kill()
    node.start()
    if len(testbed.nodes) == 1:
        testbed.history.add("skew", began_at=began_at)


def kill_sidecars(name: str, testbed: Testbed) -> None:
    with testbed.sidecars.killed(name):
        testbed.in_force()
        # Their leases make the outage last.
        time.sleep(testbed.random.uniform(0.3, 1.5))


SHARED_FAULTS = {
    "kill node": Fault(kill_node, breaking("node"), can_join=True),
    "pause node": Fault(pause_node, breaking("node"), can_join=True),
    "wrong clock": Fault(wrong_clock, breaking("node")),
    **{
        f"kill {name}": Fault(
            partial(kill_sidecars, name), breaking(name), can_join=True
        )
        for name in ("relay", "outbox")
    },
}


def flip_bit(
    files: Callable[[], list[Path]],
    frozen: Callable[[], AbstractContextManager[None]],
    testbed: Testbed,
) -> None:
    """`frozen` keeps the files from being rewritten while they are changed."""
    node, mark = (
        testbed.random.choice(testbed.nodes),
        f"{testbed.random.getrandbits(128):x}",
    )
    # The event fills pages of its own, so that no later write has them cached.
    event = {"id": "x" * 70_000 + f"@{mark}" + "x" * 70_000}

    def replace(old: str, new: str) -> int:
        found = 0
        with frozen():
            for path in files():
                with suppress(FileNotFoundError), path.open("r+b") as file:
                    content, at = file.read(), -1
                    while (at := content.find(old.encode(), at + 1)) >= 0:
                        file.seek(at)
                        found += bool(file.write(new.encode()))
        return found

    with testbed.spare_type() as path:
        node.retry("POST", f"{path}/events", [event])
        reports = node.process.count_in_log("damaged")
        if not replace(f"@{mark}", f"A{mark}"):
            raise CheckError("the event to damage is in no file")
        served: list[dict[str, str]] = []

        def is_reported() -> bool:
            served.extend(read_spare(node, path))
            return bool(served) or node.process.count_in_log("damaged") > reports

        testbed.probe(
            "the damage is reported", wait_until(20, is_reported) and not served
        )
        testbed.probe(
            "a damaged event is not served", f"A{mark}" not in json.dumps(served)
        )
        replace(f"A{mark}", f"@{mark}")
