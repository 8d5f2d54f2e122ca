"""The ratio, its interval and the verdict, and the rounds that they come from."""

import io
import unittest
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path

from harness import CheckError

from . import against, paired, report
from .builds import BASELINE, BASELINE_COMMIT, Build
from .figures import Row, figure
from .setup import Setup
from .sizes import BRIEF

OLD = Build(BASELINE, BASELINE_COMMIT, Path("old"))
PARENT = Build("0123456", "0123456" + "0" * 33, Path("parent"))


def row(value: float, name: str = "publish", unit: str = "events/s") -> Row:
    spread = {"Rioni": figure([value], unit)}
    return Row(name, name, "at least 10", value, unit, value >= 10, spread)


def measure(rounds: int, rows_of: Callable[[Setup], list[Row]]) -> list[Row]:
    setup = Setup(Path("new"), "", None, BRIEF, range(rounds), None)
    with redirect_stderr(io.StringIO()):
        return against.measure(setup, OLD, rows_of)


class Pairs(unittest.TestCase):
    def test_the_interval_is_students(self) -> None:
        # The logarithms to base 2 are 0, 1 and 2: mean 1, deviation 1.
        change = paired.compare([1, 2, 4], [1, 1, 1], more_is_better=True)
        assert change.interval
        self.assertAlmostEqual(change.ratio, 2)
        self.assertAlmostEqual(change.interval[0], 0.3574, places=3)
        self.assertAlmostEqual(change.interval[1], 11.19, places=1)
        self.assertEqual(change.verdict, paired.NOISE)

    def test_a_small_gain_shows_though_the_machine_drifts(self) -> None:
        change = paired.compare([110, 222, 54.5], [100, 200, 50], more_is_better=True)
        self.assertEqual(change.verdict, paired.BETTER)

    def test_the_direction_decides_between_better_and_worse(self) -> None:
        low, high = [10, 11, 10], [20, 21, 21]
        for own, other, more_is_better, verdict in [
            (high, low, True, paired.BETTER),
            (high, low, False, paired.WORSE),
            (low, high, True, paired.WORSE),
            (low, high, False, paired.BETTER),
        ]:
            change = paired.compare(own, other, more_is_better=more_is_better)
            self.assertEqual(change.verdict, verdict)
            self.assertEqual(change.holds(None), verdict == paired.BETTER)

    def test_equal_builds_are_within_the_noise(self) -> None:
        for rounds in (2, 12, 100):
            change = paired.compare([5] * rounds, [5] * rounds, more_is_better=True)
            self.assertEqual((change.verdict, change.holds(None)), (paired.NOISE, True))

    def test_one_round_says_nothing_about_noise(self) -> None:
        change = paired.compare([1], [2], more_is_better=True)
        self.assertEqual(change, paired.Change(0.5, None, [0.5], paired.UNKNOWN))
        self.assertIsNone(change.holds(None))

    def test_zero_has_no_ratio(self) -> None:
        with self.assertRaises(CheckError):
            paired.compare([1, 1], [1, 0], more_is_better=True)


class Rows(unittest.TestCase):
    def test_a_gain_is_demanded_only_over_the_baseline(self) -> None:
        own, others = [row(15, "cpu-100")] * 2, [row(10, "cpu-100")] * 2
        old, parent = (against.compare(own, others, b) for b in (OLD, PARENT))
        self.assertEqual(old.target, "at least 1.75 times a3adbb5")
        self.assertEqual(parent.target, against.NO_WORSE)
        self.assertEqual((old.holds, parent.holds), (False, True))

    def test_a_higher_cost_is_worse(self) -> None:
        own, others = [row(8, unit="ms")] * 2, [row(4, unit="ms")] * 2
        self.assertIs(against.compare(own, others, PARENT).holds, False)

    def test_the_middle_round_stands_for_all(self) -> None:
        merged = against.merge([row(30), row(5), row(12)])
        self.assertEqual((merged.value, merged.holds), (12, True))
        self.assertEqual(merged.spread["Rioni"], figure([5, 12, 30], "events/s"))

    def test_a_target_met_in_half_of_the_rounds_does_not_hold(self) -> None:
        merged = against.merge([row(30), row(9)])
        self.assertEqual((merged.value, merged.holds), (9, False))


class Rounds(unittest.TestCase):
    def test_builds_take_turns_under_one_driver(self) -> None:
        seen = []

        def rows_of(setup: Setup) -> list[Row]:
            self.assertEqual(setup.driver, Path("new/rioni"))
            seen.append((*setup.rounds, setup.rioni.parts[0]))
            return [row(10 if setup.server else 20)]

        own, compared = measure(3, rows_of)
        order = ["new", "old", "old", "new", "new", "old"]
        self.assertEqual(seen, list(zip([0, 0, 1, 1, 2, 2], order, strict=True)))
        self.assertEqual((own.value, compared.value), (20, 2))

    def test_a_row_that_the_other_build_cannot_run_says_so(self) -> None:
        def rows_of(setup: Setup) -> list[Row]:
            if setup.server:
                raise CheckError("404")
            return [row(20)]

        own, compared = measure(2, rows_of)
        self.assertEqual((own.value, compared.holds), (20, None))
        self.assertEqual(report.result(compared), "not compared")
        self.assertEqual(compared.note, "a3adbb5 cannot run it: 404")

    def test_a_failure_of_this_build_is_not_hidden(self) -> None:
        def rows_of(_: Setup) -> list[Row]:
            raise CheckError("lost")

        with self.assertRaisesRegex(CheckError, "lost"):
            measure(2, rows_of)
