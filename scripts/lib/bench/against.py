"""Runs any measure on this build and on another in turn, and compares their rows."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

from harness import CheckError, say

from . import paired
from .builds import BASELINE_COMMIT, Build
from .figures import FAILURES, Figure, Row, figure, in_turn
from .setup import Setup

THIS = "this build"
NO_WORSE = "no worse beyond the noise"
# The least events for each CPU-second, in multiples of a3adbb5's.
GAINS = {"cpu-100": 1.75, "cpu-1": 1.5, "read-cpu": 1.75, "filter-cpu": 2}


def measure(
    setup: Setup, other: Build, rows_of: Callable[[Setup], list[Row]]
) -> list[Row]:
    """Returns this build's rows, and then their comparisons."""
    own_rounds: list[list[Row]] = []
    other_rounds: list[list[Row]] = []
    failure = ""
    for number in setup.rounds:
        single = replace(setup, rounds=range(number, number + 1))
        for is_own in in_turn(number, [True, False]):
            if is_own:
                say(f" {THIS}")
                own_rounds.append(rows_of(single))
            elif not failure:
                say(f" {other.name}")
                theirs = replace(single, server=other.binary, baseline=None, peers=())
                try:
                    other_rounds.append(rows_of(theirs))
                except FAILURES as error:
                    say(f"{type(error).__name__}: {error}")
                    failure = _in_one_line(error)
    own, others = _by_name(own_rounds), _by_name(other_rounds)
    # A load that is set beside several peers has a row for each, and is compared once.
    compared: dict[str, Row] = {}
    for name, rows in own.items():
        if failure:
            reason = f"{other.name} cannot run it: {failure}"
            compared.setdefault(rows[0].measure, _not_compared(rows[0], other, reason))
        elif name in others:
            compared.setdefault(rows[0].measure, compare(rows, others[name], other))
    return [*map(merge, own.values()), *compared.values()]


def _in_one_line(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1][:200]


def _by_name(rounds: list[list[Row]]) -> dict[str, list[Row]]:
    named: dict[str, list[Row]] = {}
    for rows in rounds:
        for row in rows:
            named.setdefault(row.name, []).append(row)
    return named


def merge(rounds: list[Row]) -> Row:
    """The middle round gives the value. A target holds only if it did in most rounds."""
    ordered = sorted(rounds, key=attrgetter("value"))
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    row = min(middle, key=lambda each: bool(each.holds))
    return replace(
        row,
        holds=row.holds and 2 * sum(bool(r.holds) for r in rounds) > len(rounds),
        spread=_merge_figures([each.spread for each in rounds]),
        parts=_merge_figures([each.parts for each in rounds]),
    )


def _merge_figures(rounds: list[dict[str, Figure]]) -> dict[str, Figure]:
    return {
        name: Figure(
            statistics.median(each[name].median for each in rounds),
            min(each[name].min for each in rounds),
            max(each[name].max for each in rounds),
            first.unit,
        )
        for name, first in rounds[0].items()
    }


def _own_figure(row: Row) -> Figure:
    """The value may be a ratio to a peer, whose noise is no part of the comparison."""
    return next(iter(row.spread.values()), None) or figure([row.value], row.unit)


def _least_gain(row: Row, other: Build) -> float | None:
    return GAINS.get(row.name) if other.commit == BASELINE_COMMIT else None


def _not_compared(row: Row, other: Build, reason: str) -> Row:
    least = _least_gain(row, other)
    unit = f"times {other.name}"
    return Row(
        f"{row.name}-against",
        f"{row.measure}, against {other.name}",
        NO_WORSE if least is None else f"at least {least:g} {unit}",
        None,
        unit,
        None,
        {},
        note=reason,
        against=other.name,
    )


def compare(own: list[Row], others: list[Row], other: Build) -> Row:
    """Takes one row of each build for each round."""
    unit = _own_figure(own[0]).unit
    ours = [_own_figure(row).median for row in own]
    theirs = [_own_figure(row).median for row in others]
    try:
        # Every other unit is a cost: time, CPU or bytes.
        change = paired.compare(ours, theirs, more_is_better=unit.startswith("events/"))
    except CheckError as error:
        return _not_compared(own[0], other, str(error))
    return replace(
        _not_compared(own[0], other, ""),
        value=change.ratio,
        holds=change.holds(_least_gain(own[0], other)),
        spread={THIS: figure(ours, unit), other.name: figure(theirs, unit)},
        change=change,
    )
