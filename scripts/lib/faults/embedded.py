"""One node on the embedded store, and the faults of its disk."""

import time
from functools import partial

from harness import wait_or_fail

from .disk import Disk
from .setup import Setup
from .testbed import SHARED_FAULTS, Fault, Testbed, breaking, flip_bit


def build(setup: Setup) -> tuple[Testbed, dict[str, Fault]]:
    disk, history = Disk(setup.work), setup.history
    settings = {
        "RIONI_DATA_DIR": str(disk.directory),
        "LD_PRELOAD": str(setup.shims / "disk.so"),
    }
    node = setup.node("node", settings | disk.settings())

    def cut_power(testbed: Testbed, *, tears: bool) -> None:
        # Stalling the disk leaves unsynced writes for the power cut to drop.
        with disk.fault("stalled"):
            time.sleep(0.3)
            testbed.in_force()
            node.process.kill()
        history.add("note", unsynced=disk.cut_power(testbed.random if tears else None))
        node.start()

    def fill_disk(testbed: Testbed) -> None:
        def has_write_failed() -> bool:
            sent = (r for r in history.records[since:] if r["is"] == "publish")
            return any({"not stored", "unknown"} & set(r["outcomes"]) for r in sent)

        since = len(history.records)
        with disk.fault("full"):
            wait_or_fail("a write to fail", 30, has_write_failed)
            testbed.wait_out_fault()

    def fail_syncs(testbed: Testbed) -> None:
        """Ends with a power cut, since the page cache hides what a failed sync has lost."""
        with disk.fault("failing"):
            testbed.wait_out_fault()
        testbed.wait_out_fault()
        cut_power(testbed, tears=False)

    flip = partial(
        flip_bit,
        lambda: [disk.directory / f"log.sqlite{end}" for end in ("", "-wal")],
        node.process.paused,
    )
    machine = breaking("disk", "node")
    return setup.testbed([node]), {
        **SHARED_FAULTS,
        "full disk": Fault(fill_disk, breaking("disk")),
        "failed fsync": Fault(fail_syncs, machine),
        "power cut": Fault(partial(cut_power, tears=False), machine),
        "torn write": Fault(partial(cut_power, tears=True), machine),
        "flipped bit": Fault(flip, machine, can_lead=False),
    }
