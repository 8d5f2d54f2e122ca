"""The fixture `rioni_bus` and the marker `rioni_flags`."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from . import Bus, fresh_bus

_BUS = pytest.StashKey[Bus]()
# Read before any conftest, so that what the tests set themselves is left alone.
_FROM_SHELL = {k: v for k, v in os.environ.items() if k.startswith("RIONI_")}


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "rioni_flags(*flags): further flags of `rioni serve` for rioni_bus"
    )


@pytest.fixture
def rioni_bus(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Bus]:
    """An empty Rioni for this test alone. Its `url` is also in RIONI_URL."""
    marker = request.node.get_closest_marker("rioni_flags")
    if marker and marker.kwargs:
        raise TypeError('write flags as in rioni_flags("--max-partitions", "8")')
    for name, value in _FROM_SHELL.items():
        if os.environ.get(name) == value:
            monkeypatch.delenv(name)
    _bypass_proxies(monkeypatch)
    with fresh_bus(*map(str, marker.args if marker else ())) as bus:
        monkeypatch.setenv("RIONI_URL", bus.url)
        request.node.stash[_BUS] = bus
        yield bus
        del request.node.stash[_BUS]


def _bypass_proxies(monkeypatch: pytest.MonkeyPatch) -> None:
    """Most HTTP clients send even loopback's requests to a proxy."""
    hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if hosts != "*":
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.setenv(name, f"{hosts},127.0.0.1" if hosts else "127.0.0.1")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed and _BUS in item.stash:
        report.sections.append(("Captured log of Rioni", item.stash[_BUS].log()))
