"""What the scripts share to start nodes, give them storage and call them."""

import random
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress

HOST = "127.0.0.1"
TIMEOUT_S = 120
MIB = 1024 * 1024

_used_ports: set[int] = set()


class CheckError(Exception):
    """A failure that a script reports without a traceback."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def wait_until(
    seconds: float, condition: Callable[[], object], interval_s: float = 0.1
) -> bool:
    """Returns False if the time runs out."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval_s)
    return True


def wait_or_fail(what: str, seconds: float, condition: Callable[[], object]) -> None:
    if not wait_until(seconds, condition):
        raise CheckError(f"waited {seconds:g} s in vain for {what}")


def free_port() -> int:
    """Avoids the ephemeral range, so that the port stays free while its server is down."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        if port not in _used_ports:
            with suppress(OSError):
                socket.create_server((HOST, port)).close()
                _used_ports.add(port)
                return port
