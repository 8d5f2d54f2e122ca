"""The Postgres that scripts/services has started for the campaign, and its faults."""

import os
import shlex
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from harness import HOST, CheckError, free_port, wait_or_fail
from harness.storage import sql

from .links import open_link


class Postgres:
    def __init__(self, home: Path, clients: int) -> None:
        self.home, self.data = home, home / "data"
        self.url = urlsplit((home / "address").read_text().strip())
        self.links = [open_link(self.url.port or 0) for _ in range(clients)]
        # The other host in each node's URL, where nothing listens until a failover.
        self._other_links = [open_link(free_port()) for _ in range(clients)]
        self._standbys: list[Path] = []

    def create_database(self, name: str) -> None:
        sql(f"CREATE DATABASE {name}", self.url.geturl())

    def drop_database(self, name: str) -> None:
        sql(f"DROP DATABASE {name} WITH (FORCE)", self.url.geturl())

    def direct_url(self, database: str) -> str:
        """Names the primary of the moment, past all links."""
        return self.url._replace(path=f"/{database}").geturl()

    def url_for(self, node: int, database: str) -> str:
        hosts = ",".join(
            f"{HOST}:{it[node].port}" for it in (self.links, self._other_links)
        )
        return (
            f"postgres://rioni:{self.url.password}@{hosts}/{database}?sslmode=disable"
        )

    def add_standby(self) -> tuple[Path, int]:
        """Returns its data and its port, once every commit waits for it."""
        data, port = self.home / f"standby-{len(self._standbys)}", free_port()
        backup = [
            "--pgdata",
            str(data),
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--no-sync",
        ]
        server = ["--host", HOST, "--port", str(self.url.port), "--username", "rioni"]
        if not self._run("pg_basebackup", *backup, *server):
            raise CheckError("cannot copy Postgres for a standby")
        with (data / "postgresql.auto.conf").open("a") as settings:
            settings.write(f"port = {port}\n")
        self._standbys.append(data)
        self._start(data)
        # Only after the copy, or the standby would wait for one of its own once it is promoted.
        sql(
            "ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()",
            self.url.geturl(),
        )
        state = "SELECT sync_state FROM pg_stat_replication"
        wait_or_fail(
            "a synchronous standby", 60, lambda: sql(state, self.url.geturl()) == "sync"
        )
        return data, port

    def lead_to(self, data: Path, port: int, *, as_other_host: bool) -> None:
        """The nodes reach the standby from now on."""
        if as_other_host:
            self.links, self._other_links = self._other_links, self.links
        for link in self.links:
            link.target_port = port
        self.data = data
        self.url = self.url._replace(netloc=f"rioni:{self.url.password}@{HOST}:{port}")

    def promote(self) -> None:
        if not self._run("pg_ctl", "promote", "--wait", "--pgdata", str(self.data)):
            raise CheckError("the standby was not promoted")

    def stop_standbys(self) -> None:
        """scripts/services knows only the server that it has started."""
        for data in self._standbys:
            self._run("pg_ctl", "stop", "--mode=immediate", "--pgdata", str(data))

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

    def forget_killed(self) -> None:
        """Its process id may be given to another process, which nobody must stop for it."""
        (self.data / "postmaster.pid").unlink()

    def start(self) -> None:
        self._start(self.data)

    def _start(self, data: Path) -> None:
        command = [
            "start",
            "--wait",
            "--pgdata",
            str(data),
            "--log",
            str(self.home / "log"),
        ]
        # pg_ctl fails while a process of the killed server remains.
        wait_or_fail("Postgres to start", 60, lambda: self._run("pg_ctl", *command))

    def _run(self, program: str, *arguments: str) -> bool:
        server = Path(shlex.split((self.data / "postmaster.opts").read_text())[0])
        owner = ["runuser", "-u", "nobody", "--"] if os.geteuid() == 0 else []
        done = subprocess.run(
            [*owner, str(server.with_name(program)), *arguments],
            cwd="/",
            env=os.environ | {"PGPASSWORD": self.url.password or ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
            timeout=90,
        )
        return done.returncode == 0


def _signal(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
