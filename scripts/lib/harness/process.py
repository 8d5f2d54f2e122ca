"""Runs commands and servers."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from . import CheckError, wait_until

Environment = dict[str, str]


def plain_environment() -> Environment:
    """This process's environment, without the variables that change Rioni's defaults."""
    return {k: v for k, v in os.environ.items() if not k.startswith("RIONI_")}


def run(
    *command: str, stdin: str = "", env: Environment | None = None, timeout: float = 60
) -> str:
    """Returns the command's output, and raises if it fails."""
    done = subprocess.run(
        command,
        input=stdin,
        env=env,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    if done.returncode:
        raise CheckError(f"{command[0]}: {done.stdout}{done.stderr}")
    return done.stdout


@dataclass
class Process:
    """A server that appends to a log file, and can be started more than once."""

    command: Sequence[str | Path]
    log: Path
    environment: Environment = field(default_factory=plain_environment)
    cwd: Path | None = None
    _child: subprocess.Popen[bytes] | None = field(default=None, init=False)

    @property
    def pid(self) -> int:
        assert self._child
        return self._child.pid

    def is_running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def read_log(self) -> str:
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def count_in_log(self, text: str) -> int:
        return self.read_log().count(text)

    def start(self, extra: Environment | None = None) -> None:
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                self.command,
                env=self.environment | (extra or {}),
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()

    def stop(self, grace_s: float = 30) -> int:
        """Sends SIGTERM, and SIGKILL after the grace period. Returns the exit status."""
        assert self._child
        self._child.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(grace_s)
        self.kill()
        return self._child.returncode

    @contextmanager
    def paused(self) -> Iterator[None]:
        assert self._child
        self._child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._child.send_signal(signal.SIGCONT)

    @contextmanager
    def running(
        self,
        is_ready: Callable[[], bool],
        start_s: float,
        show_log: Callable[[str], None],
    ) -> Iterator[None]:
        """Runs the server during the block, and shows its log if either fails."""

        def has_started() -> bool:
            if not self.is_running():
                raise CheckError("a node ended at its start")
            return is_ready()

        self.start()
        try:
            if not wait_until(start_s, has_started, 0.02):
                raise CheckError("a node did not start")
            yield
        except Exception:
            show_log(self.read_log())
            raise
        finally:
            self.stop()
