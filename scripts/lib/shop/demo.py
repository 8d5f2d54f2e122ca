"""Runs the example's one command as a newcomer would, and presses Ctrl-C."""

import os
import re
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from harness import HOST, CheckError, wait_until

from . import EXAMPLE, PATIENCE_S

LINES = (
    r"orders +\| order 4 is sold out",
    r"billing-\d +\| booked order 2 as shipped",
    r"mail +\| mailed \S+ that order 2 has shipped",
    r"partner +\| verified that order 2 paid",
)


def is_alive(pid: int) -> bool:
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def check_demo(log: Path) -> None:
    def missing() -> list[str]:
        return [line for line in LINES if not re.search(line, log.read_text())]

    with tempfile.TemporaryDirectory(prefix="rioni-demo.") as scratch:
        # Under root, Postgres runs as another user.
        Path(scratch).chmod(0o711)
        with log.open("wb") as output:
            demo = subprocess.Popen(
                [EXAMPLE / "run"],
                env=os.environ | {"TMPDIR": scratch},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                # A shell's background job ignores SIGINT, and a script cannot undo that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
            )
        try:
            wait_until(PATIENCE_S, lambda: demo.poll() is not None or not missing())
            postgres = Path(scratch).glob("*/postgres/data/postmaster.pid")
            ports = [int(file.read_text().splitlines()[3]) for file in postgres]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(demo.pid, signal.SIGINT)
            status = demo.wait(PATIENCE_S)
        if missing() or status or not ports:
            raise CheckError(f"run ended with {status}, and did not print {missing()}")
        pids = map(int, re.findall(r"as process (\d+)", log.read_text()))
        left = [*filter(is_alive, pids), *filter(is_listening, ports)]
        if leftovers := [*left, *Path(scratch).glob("rioni-shop.*")]:
            raise CheckError(f"run left processes, ports or files: {leftovers}")
    print(
        "ok      examples/shop/run takes an order to everyone, and cleans up on Ctrl-C"
    )
