"""Runs rounds of a measurement, and summarises them as figures and rows."""

import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from harness import CheckError, say

T = TypeVar("T")

NO_PEER = "No peer was run."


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
    value: float
    unit: str
    # None if there is no target, or if the target compares with a peer that was not run.
    holds: bool | None
    # The figures that the value is made of.
    spread: dict[str, Figure]
    # Further figures, for the table of details.
    parts: dict[str, Figure] = field(default_factory=dict)
    note: str = ""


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


def alternate(
    rounds: int, candidates: Mapping[str, Callable[[], T]]
) -> dict[str, list[T]]:
    """Runs each candidate once a round. The order alternates, so that none always goes first."""
    results: dict[str, list[T]] = {name: [] for name in candidates}
    for done in range(rounds):
        for name in reversed(results) if done % 2 else results:
            say(f"  round {done + 1} of {rounds}: {name}")
            results[name].append(candidates[name]())
    return results
