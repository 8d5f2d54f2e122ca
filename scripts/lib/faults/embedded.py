"""One node on the embedded store, and the faults of its disk."""

import time
from functools import partial
from pathlib import Path
from random import Random

from harness import wait_or_fail

from .disk import Disk
from .history import History
from .node import Node
from .world import Fault, World, flip_bit, kill_node, pause_node, wrong_clock


def build(
    binary: Path, shims: Path, work: Path, history: History, random: Random
) -> tuple[World, dict[str, Fault]]:
    disk = Disk(work)
    settings = {
        "RIONI_DATA_DIR": str(disk.directory),
        "LD_PRELOAD": str(shims / "disk.so"),
    }
    node = Node(binary, work / "node.log", settings | disk.settings())
    world = World([node], history, random, shims)

    def cut_power(*, tears: bool) -> None:
        # So that the cut finds writes that wait for their sync.
        with disk.fault("stalled"):
            time.sleep(0.3)
            node.process.kill()
        history.add("note", unsynced=disk.cut_power(random if tears else None))
        node.start()

    def refuse(fault: str) -> None:
        def has_bitten() -> bool:
            sent = (r for r in history.records[since:] if r["is"] == "publish")
            return any({"not stored", "unknown"} & set(r["outcomes"]) for r in sent)

        since = len(history.records)
        with disk.fault(fault):
            world.hold()
            if fault == "full":
                wait_or_fail("a write to fail", 30, has_bitten)

    def fail_syncs() -> None:
        """What a failed sync has lost shows only after the cache is gone."""
        refuse("failing")
        world.hold()
        cut_power(tears=False)

    return world, {
        "kill node": partial(kill_node, world),
        "pause node": partial(pause_node, world),
        "wrong clock": partial(wrong_clock, world),
        "full disk": partial(refuse, "full"),
        "failed fsync": fail_syncs,
        "power cut": partial(cut_power, tears=False),
        "torn write": partial(cut_power, tears=True),
        "flipped bit": partial(
            flip_bit,
            world,
            lambda: [disk.directory / f"log.sqlite{end}" for end in ("", "-wal")],
            node.process.paused,
        ),
    }
