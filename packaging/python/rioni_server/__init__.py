"""Runs the Rioni binary of this distribution as a fresh bus."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import IO

__all__ = ["Bus", "BusError", "binary", "fresh_bus"]

_STOP_TIMEOUT_S = 5
_LOG_TAIL_BYTES = 64 * 1024
_LISTENING = re.compile(r"^Rioni is listening on (\S+).*\n", re.MULTILINE)
# The guard reads the server's id. If its input then ends with no further line, Python has died.
_GUARD = 'read -r pid; read -r _ || { kill -KILL "$pid"; rm -rf -- "$1"; }'
# The server sends its id itself, so that there is no moment at which it runs unguarded.
_GUARDED = 'echo $$ >&0 && exec "$@" </dev/null'


class BusError(Exception):
    """The server did not start, or ended by itself."""


@dataclass(frozen=True)
class Bus:
    """A running server."""

    url: str
    _log: Path

    def log(self) -> str:
        """The last 64 KiB of the server's log, while the bus runs."""
        return _tail(self._log)


def binary() -> Path:
    """The `rioni` of this distribution, whether or not it is on the PATH."""
    for file in metadata.files("rioni-server") or []:
        if file.name == "rioni" and (path := Path(file.locate())).is_file():
            return path.resolve()
    raise BusError("rioni-server has no binary: install it in a virtual environment")


@contextmanager
def fresh_bus(*flags: str, start_timeout_s: float = 30) -> Iterator[Bus]:
    """Runs an empty bus on a free loopback port during the block, and then deletes it.

    `flags` go to `rioni serve`. The RIONI_ and OTEL_ variables of this process do not.
    """
    with tempfile.TemporaryDirectory(prefix="rioni-bus-") as directory:
        log = Path(directory, "log")
        with _guard(directory) as guard, _server(flags, log, guard) as server:
            yield Bus(_await_url(server, log, start_timeout_s), log)
            _require_running(server, log)


@contextmanager
def _guard(directory: str) -> Iterator[IO[bytes]]:
    """Cleans up if this process is killed. Its own session spares it a signal to our group."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, "rioni-guard", directory],
        env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        assert guard.stdin
        try:
            yield guard.stdin
        finally:
            # Closing is not enough, since a forked child may hold the pipe too.
            with suppress(BrokenPipeError):
                guard.stdin.write(b"\n\n")


@contextmanager
def _server(
    flags: tuple[str, ...], log: Path, guard: IO[bytes]
) -> Iterator[subprocess.Popen[bytes]]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RIONI_", "OTEL_"))
    }
    # As variables, so that a flag can override them.
    settings = {
        "RIONI_LISTEN": "127.0.0.1:0",
        "RIONI_DATA_DIR": str(log.with_name("data")),
        "RIONI_LOG_FORMAT": "text",
    }
    with log.open("ab") as output:
        server = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDED, "rioni", str(binary()), "serve", *flags],
            env=inherited | settings,
            stdin=guard,
            stdout=output,
            stderr=output,
            # Ctrl-C in a debugger must not stop the bus.
            start_new_session=True,
        )
    try:
        yield server
    finally:
        try:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(_STOP_TIMEOUT_S)
        finally:
            server.kill()
            server.wait()


def _await_url(server: subprocess.Popen[bytes], log: Path, timeout_s: float) -> str:
    deadline = time.monotonic() + timeout_s
    while not (listening := _LISTENING.search(_tail(log))):
        _require_running(server, log)
        if time.monotonic() > deadline:
            raise BusError(f"Rioni did not start in {timeout_s:g} s:\n{_tail(log)}")
        time.sleep(0.005)
    return listening[1]


def _require_running(server: subprocess.Popen[bytes], log: Path) -> None:
    if (status := server.poll()) is not None:
        raise BusError(f"Rioni ended with status {status}:\n{_tail(log)}")


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        return file.read(_LOG_TAIL_BYTES).decode(errors="replace")
