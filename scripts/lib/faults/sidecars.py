"""Runs the programs beside the nodes, and restarts one that ends, as a supervisor would."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.process import Environment, Process, plain_environment

from .history import History
from .node import Node


@dataclass
class _Sidecar:
    name: str
    process: Process
    # None while a fault keeps it down.
    started_at: float | None = None


class Sidecars:
    def __init__(self, work: Path, history: History, site: Node) -> None:
        """`site` is the relays' other end, which no fault touches."""
        self._work, self._history, self._site = work, history, site
        self._all: list[_Sidecar] = []
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._supervise, daemon=True).start()

    def start_site(self) -> None:
        self._site.start()

    def add(
        self, name: str, command: Sequence[str | Path], settings: Environment
    ) -> None:
        log = self._work / f"{name}-{len(self._all)}.log"
        with self._lock:
            self._all.append(
                _Sidecar(name, Process(command, log, plain_environment() | settings))
            )
            self._start(self._all[-1])

    @contextmanager
    def killed(self, name: str) -> Iterator[None]:
        victims = [each for each in self._all if each.name == name]
        with self._lock:
            for victim in victims:
                victim.started_at = None
                victim.process.kill()
        yield
        with self._lock:
            for victim in victims:
                self._start(victim)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            for each in self._all:
                each.started_at = None
                each.process.kill()
        self._site.process.kill()

    def _start(self, sidecar: _Sidecar) -> None:
        if not self._closed.is_set():
            sidecar.started_at = self._history.now()
            sidecar.process.start()

    def _supervise(self) -> None:
        while not self._closed.wait(0.3):
            with self._lock:
                for each in self._all:
                    if each.started_at is not None and not each.process.is_running():
                        status = each.process.stop()
                        self._history.add(
                            "exit",
                            name=each.name,
                            status=status,
                            started_at=each.started_at,
                        )
                        self._start(each)
