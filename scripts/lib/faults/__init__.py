"""The fault campaign. Run it with scripts/faults."""

import random
import socket
import sys
import time
from collections.abc import Callable

HOST = "127.0.0.1"


class CampaignError(Exception):
    """The campaign could not do its own work. It says nothing about Rioni's guarantees."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def within(seconds: float, holds: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def require(what: str, seconds: float, holds: Callable[[], object]) -> None:
    if not within(seconds, holds):
        raise CampaignError(f"waited {seconds:g} s in vain for {what}")


_given: set[int] = set()


def free_port() -> int:
    """Below the ports of outgoing connections, so that it stays free while its server is down."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        try:
            if port not in _given:
                socket.create_server((HOST, port)).close()
                _given.add(port)
                return port
        except OSError:
            continue
