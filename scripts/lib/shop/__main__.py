"""Runs the services of examples/shop on a backlog, through a rolling deploy of billing and kill -9
of billing, mail, the outboxes and the bus. Exits with 0 only if every check holds. RIONI_BIN names
the binary; without it, one is built. Postgres and Kafka are those of the RIONI_TEST_ variables, or
are started for the run."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import HOST, CheckError, say
from harness.node import serve
from harness.storage import EMBEDDED, KAFKA, fresh_database, fresh_storage

from . import EXAMPLE, faults
from .demo import check_demo
from .services import Shop
from .verdict import judge

SHOWN_LINES = 4


def check_faults(binary: Path, python: str, backend: str, logs: Path) -> bool:
    with ExitStack() as stack:
        settings = stack.enter_context(fresh_storage(backend))
        settings["RIONI_WEBHOOK_ALLOW_NETWORK"] = f"{HOST}/32"
        count = 2 if backend == KAFKA else 1
        nodes = [stack.enter_context(serve(binary, settings)) for _ in range(count)]
        database_url = stack.enter_context(fresh_database())
        shop = stack.enter_context(Shop(binary, python, nodes, database_url, logs))
        shop.open()
        with faults.backlog(shop):
            waits = faults.deploy(shop)
            faults.kill_consumers(shop)
            faults.kill_outboxes(shop)
            faults.kill_bus(shop)
        say("Waiting for the backlog to drain")
        return judge(shop, waits)


def main() -> bool:
    parser = argparse.ArgumentParser(prog="scripts/check-shop", description=__doc__)
    parser.add_argument("--backend", choices=(EMBEDDED, KAFKA), default=EMBEDDED)
    backend = parser.parse_args().backend
    binary = Path(os.environ["RIONI_BIN"]).resolve()
    python = subprocess.check_output([EXAMPLE / "install"], text=True).strip()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started, has_passed = time.monotonic(), False
    with tempfile.TemporaryDirectory(prefix="rioni-shop-logs.") as directory:
        logs = Path(directory)
        try:
            # The one command knows only the embedded store.
            if backend == EMBEDDED:
                check_demo(logs / "run.log")
            has_passed = check_faults(binary, python, backend, logs)
        finally:
            for log in [] if has_passed else sorted(logs.iterdir()):
                last = log.read_text(errors="replace").splitlines()[-SHOWN_LINES:]
                say("\n    ".join([f"{log.name} ends:", *last]))
    print(
        f"{'Passed' if has_passed else 'FAILED'} in {time.monotonic() - started:.0f} s"
    )
    return has_passed


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except (CheckError, subprocess.SubprocessError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
