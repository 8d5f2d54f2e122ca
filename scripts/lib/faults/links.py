"""The links' proxies, in a process of their own.

Beside the clients, each packet would wait for the interpreter's lock, and slow every query.
"""

import asyncio
import signal
import threading
from functools import cache
from multiprocessing import get_context
from multiprocessing.managers import BaseManager, BaseProxy
from typing import Any, cast

import uvloop
from harness import free_port
from harness.proxy import Link


@cache
def event_loop() -> asyncio.AbstractEventLoop:
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _open(target_port: int, speaks_kafka: bool, port: int) -> Link:
    return Link(target_port, speaks_kafka=speaks_kafka, port=port, loop=event_loop())


class _RemoteLink(BaseProxy):
    _exposed_ = ("__getattribute__", "__setattr__", "cut", "drop", "heal")

    def __getattr__(self, name: str) -> Any:
        if name in self._exposed_:
            return lambda: self._callmethod(name)
        return self._callmethod("__getattribute__", (name,))

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            self._callmethod("__setattr__", (name, value))


class _Manager(BaseManager):
    open: Any


_Manager.register("open", _open, _RemoteLink)


@cache
def _manager() -> _Manager:
    """Its process ends with this one. Ctrl-C must leave it running until then."""
    manager = _Manager(ctx=get_context("spawn"))
    manager.start(signal.signal, (signal.SIGINT, signal.SIG_IGN))
    return manager


def open_link(target_port: int, *, speaks_kafka: bool = False) -> Link:
    # Only this process knows which free ports are promised to others.
    return cast(Link, _manager().open(target_port, speaks_kafka, free_port()))
