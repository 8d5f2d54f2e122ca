"""One node on the embedded store, and the faults of its disk."""

import time
from functools import partial
from pathlib import Path
from random import Random

from harness import wait_or_fail

from .disk import Disk
from .history import History
from .node import Node
from .testbed import Fault, Testbed, flip_bit, node_faults


def build(
    binary: Path, shims: Path, work: Path, history: History, random: Random
) -> tuple[Testbed, dict[str, Fault]]:
    disk = Disk(work)
    settings = {
        "RIONI_DATA_DIR": str(disk.directory),
        "LD_PRELOAD": str(shims / "disk.so"),
    }
    node = Node(binary, work / "node.log", settings | disk.settings())
    testbed = Testbed([node], history, random, shims)

    def cut_power(*, tears: bool) -> None:
        # Stalling the disk leaves unsynced writes for the power cut to drop.
        with disk.fault("stalled"):
            time.sleep(0.3)
            node.process.kill()
        history.add("note", unsynced=disk.cut_power(random if tears else None))
        node.start()

    def fail_writes(fault: str) -> None:
        def has_write_failed() -> bool:
            sent = (r for r in history.records[since:] if r["is"] == "publish")
            return any({"not stored", "unknown"} & set(r["outcomes"]) for r in sent)

        since = len(history.records)
        with disk.fault(fault):
            testbed.wait_out_fault()
            if fault == "full":
                wait_or_fail("a write to fail", 30, has_write_failed)

    def fail_syncs() -> None:
        """Ends with a power cut, since the page cache hides what a failed sync has lost."""
        fail_writes("failing")
        testbed.wait_out_fault()
        cut_power(tears=False)

    return testbed, {
        **node_faults(testbed),
        "full disk": partial(fail_writes, "full"),
        "failed fsync": fail_syncs,
        "power cut": partial(cut_power, tears=False),
        "torn write": partial(cut_power, tears=True),
        "flipped bit": partial(
            flip_bit,
            testbed,
            lambda: [disk.directory / f"log.sqlite{end}" for end in ("", "-wal")],
            node.process.paused,
        ),
    }
