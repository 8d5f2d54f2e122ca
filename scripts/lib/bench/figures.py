"""Runs rounds of a measurement, and summarises them as figures and rows."""

import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import TypeVar

from harness import CheckError, say

from .paired import Change

T = TypeVar("T")

NO_PEER = "No peer was run."
# What spoils one measure, and leaves the others worth running.
FAILURES = (CheckError, OSError, EOFError, HTTPException)


@dataclass(frozen=True)
class Figure:
    median: float
    min: float
    max: float
    unit: str


@dataclass(frozen=True)
class Row:
    name: str
    measure: str
    target: str
    # None only for a comparison of builds that could not be made.
    value: float | None
    unit: str
    # None if there is no target, or if the target compares with a peer that was not run.
    holds: bool | None
    # The figures that the value is made of. Builds are compared by the first, which is Rioni's.
    spread: dict[str, Figure]
    # Further figures, for the table of details.
    parts: dict[str, Figure] = field(default_factory=dict)
    note: str = ""
    # In a row that compares builds: the other build, and how this one differs from it.
    against: str | None = None
    change: Change | None = None


def figure(values: Iterable[float | None], unit: str) -> Figure:
    given = list(values)
    known = [value for value in given if value is not None]
    if not known or len(known) < len(given):
        raise CheckError(f"a figure in {unit} is missing")
    return Figure(statistics.median(known), min(known), max(known), unit)


def ratio(numerator: Figure, denominator: Figure) -> float:
    if numerator.median <= 0 or denominator.median <= 0:
        raise CheckError(f"cannot compare {numerator} with {denominator}")
    return numerator.median / denominator.median


def in_turn(number: int, candidates: list[T]) -> list[T]:
    """The order of that round. It alternates, so that no candidate always goes first."""
    return candidates[::-1] if number % 2 else candidates


def alternate(
    rounds: range, candidates: Mapping[str, Callable[[], T]]
) -> dict[str, list[T]]:
    """Runs each candidate once a round."""
    results: dict[str, list[T]] = {name: [] for name in candidates}
    for number in rounds:
        for name in in_turn(number, list(results)):
            say(f"  round {number + 1}: {name}")
            results[name].append(candidates[name]())
    return results
