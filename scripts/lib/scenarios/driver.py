"""Runs a library's driver, and collects what it prints."""

import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.client import encode
from harness.process import Environment

from . import PATIENCE_S, expect, wait

Line = dict[str, Any]


class Driver:
    def __init__(
        self, command: Sequence[str], config: Line, env: Environment, log: Path
    ) -> None:
        self.role, self.log = config["role"], log
        # Each has the time at which it was read, as `at`.
        self.lines: list[Line] = []
        with log.open("wb") as errors:
            self._child = subprocess.Popen(
                [*command, json.dumps(config)],
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._child.stdout
        with self._child.stdout as output:
            for text in output:
                try:
                    line = {**json.loads(text)}
                except (ValueError, TypeError):
                    line = {"garbage": text[:200]}
                self.lines.append(line | {"at": time.monotonic()})

    def having(self, member: str) -> list[Line]:
        return [line for line in list(self.lines) if member in line]

    def values(self, member: str) -> list[Any]:
        return [line[member] for line in self.having(member)]

    @property
    def done(self) -> list[int]:
        return self.values("done")

    @property
    def begun(self) -> list[int]:
        return self.values("begin")

    def has_ended(self) -> bool:
        return self._child.poll() is not None and not self._reader.is_alive()

    def wait_for(
        self, member: str, count: int = 1, seconds: float = PATIENCE_S
    ) -> None:
        what = f"{count} lines with '{member}'"
        wait(what, lambda: self.has_ended() or self._has(member, count), seconds)
        expect(self._has(member, count), f"{self._ending()} before {what}")

    def _has(self, member: str, count: int) -> bool:
        return len(self.having(member)) >= count

    def _ending(self) -> str:
        fatal = "".join(f" ({text})" for text in self.values("fatal"))
        return f"the driver ({self.role}) ended with {self._child.returncode}{fatal}"

    def subscription(self) -> str:
        """Returns its path."""
        self.wait_for("subscribed")
        return f"/subscriptions/{self.values('subscribed')[0]}"

    def send(self, lines: Iterable[object]) -> None:
        assert self._child.stdin
        rest = memoryview(b"".join(encode(line) + b"\n" for line in lines))
        pipe = self._child.stdin.fileno()
        os.set_blocking(pipe, False)

        def write() -> bool:
            nonlocal rest
            # How the driver ended is reported by whatever waits for its output.
            with suppress(BrokenPipeError):
                with suppress(BlockingIOError):
                    while rest:
                        rest = rest[os.write(pipe, rest) :]
                return not rest
            return True

        wait("the driver to read its input", write)

    def end(self, statuses: Sequence[int] = (0,)) -> None:
        """Closes its input, and waits for it to exit."""
        assert self._child.stdin
        self._child.stdin.close()
        wait(f"the driver ({self.role}) to exit", self.has_ended)
        expect(self._child.returncode in statuses, self._ending())
        expect(not self.having("garbage"), f"it printed {self.values('garbage')[:1]}")

    def terminate(self) -> None:
        expect(self._child.poll() is None, f"{self._ending()} before its SIGTERM")
        self._child.send_signal(signal.SIGTERM)

    def stop(self) -> None:
        self.terminate()
        self.end()

    def kill(self) -> None:
        assert self._child.stdin
        self._child.kill()
        self._child.wait()
        self._child.stdin.close()
        self._reader.join(PATIENCE_S)
