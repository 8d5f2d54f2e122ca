"""What every library must do, as scenarios that run its driver against a real server."""

import threading
from collections.abc import Callable

from harness import CheckError, wait_until

# Long, since it is only ever used up by a scenario that fails.
PATIENCE_S = 90
# A signal reaches only the main thread, which passes it on to the scenarios with this.
interrupted = threading.Event()


def expect(holds: object, complaint: str) -> None:
    if not holds:
        raise CheckError(complaint)


def expect_equal(what: str, found: object, wanted: object) -> None:
    if found == wanted:
        return
    if isinstance(found, list) and isinstance(wanted, list) and len(wanted) > 12:
        pairs = enumerate(zip(found, wanted, strict=False))
        at = next((i for i, (a, b) in pairs if a != b), min(len(found), len(wanted)))
        raise CheckError(
            f"{what}: {len(found)} of {len(wanted)}, and from place {at} on "
            f"{found[at : at + 8]} instead of {wanted[at : at + 8]}"
        )
    raise CheckError(f"{what}: {str(found)[:300]} instead of {wanted}")


def wait(
    what: str,
    condition: Callable[[], object],
    seconds: float = PATIENCE_S,
    interval_s: float = 0.05,
) -> None:
    has_come = wait_until(
        seconds, lambda: interrupted.is_set() or condition(), interval_s
    )
    if interrupted.is_set():
        raise KeyboardInterrupt
    expect(has_come, f"waited {seconds:g} s in vain for {what}")
