"""The Postgres that scripts/services has started for the campaign, and its faults."""

import os
import shlex
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from harness import HOST, wait_or_fail
from harness.proxy import Link
from harness.storage import sql


class Postgres:
    def __init__(self, home: Path, clients: int) -> None:
        self.home, self.data = home, home / "data"
        self.url = urlsplit((home / "address").read_text().strip())
        self.links = [Link(self.url.port or 0) for _ in range(clients)]

    def create_database(self, name: str) -> None:
        sql(f"CREATE DATABASE {name}", self.url.geturl())

    def url_for(self, node: int, database: str) -> str:
        return f"postgres://rioni:{self.url.password}@{HOST}:{self.links[node].port}/{database}?sslmode=disable"

    @contextmanager
    def paused(self) -> Iterator[list[int]]:
        """Stops the postmaster first, so that it cannot start new children meanwhile."""
        master = int((self.data / "postmaster.pid").read_text().split()[0])
        os.kill(master, signal.SIGSTOP)
        children = Path(f"/proc/{master}/task/{master}/children").read_text().split()
        pids = [master, *map(int, children)]
        _signal(pids, signal.SIGSTOP)
        try:
            yield pids
        finally:
            _signal(pids, signal.SIGCONT)

    def kill(self) -> None:
        with self.paused() as pids:
            _signal(pids, signal.SIGKILL)

    def start(self) -> None:
        server = Path(shlex.split((self.data / "postmaster.opts").read_text())[0])
        owner = ["runuser", "-u", "nobody", "--"] if os.geteuid() == 0 else []
        command = [*owner, str(server.with_name("pg_ctl")), "start", "--wait"]
        command += ["--pgdata", str(self.data), "--log", str(self.home / "log")]

        # pg_ctl fails while a process of the killed server remains.
        def starts() -> bool:
            done = subprocess.run(
                command,
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
                timeout=90,
            )
            return done.returncode == 0

        wait_or_fail("Postgres to start", 60, starts)


def _signal(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
