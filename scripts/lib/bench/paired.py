"""Tells a change from noise, given one figure of each build for each round."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from harness import CheckError

BETTER, WORSE = "better", "worse"
NOISE, UNKNOWN = "within the noise", "unknown from one round"

# Student's t for a two-sided 95% interval, by degrees of freedom.
T_95 = {
    1: 12.706,
    2: 4.303,
    3: 3.182,
    4: 2.776,
    5: 2.571,
    6: 2.447,
    7: 2.365,
    8: 2.306,
    9: 2.262,
    14: 2.145,
    19: 2.093,
    29: 2.045,
}


@dataclass(frozen=True)
class Change:
    # This build's figure over the other's: the geometric mean of the rounds.
    ratio: float
    # Its 95% confidence interval.
    interval: tuple[float, float] | None
    rounds: list[float]
    verdict: str

    def holds(self, least: float | None) -> bool | None:
        """Without a least ratio, the target is to be no worse beyond the noise."""
        if least is not None:
            return self.ratio >= least
        return None if self.verdict == UNKNOWN else self.verdict != WORSE


def compare(
    own: Sequence[float], other: Sequence[float], *, more_is_better: bool
) -> Change:
    """Divides round by round, which cancels what the machine did to both builds alike."""
    if min(*own, *other) <= 0:
        raise CheckError("a figure is zero or less, so it has no ratio")
    ratios = [a / b for a, b in zip(own, other, strict=True)]
    # In logarithms, twice and half are equally far from no change.
    logs = [math.log(each) for each in ratios]
    mean = statistics.fmean(logs)
    if len(logs) == 1:
        return Change(ratios[0], None, ratios, UNKNOWN)
    # Between the table's entries, the wider interval is taken.
    t = T_95[max(freedom for freedom in T_95 if freedom < len(logs))]
    margin = t * statistics.stdev(logs) / math.sqrt(len(logs))
    if abs(mean) <= margin:
        verdict = NOISE
    else:
        verdict = BETTER if (mean > 0) == more_is_better else WORSE
    interval = (math.exp(mean - margin), math.exp(mean + margin))
    return Change(math.exp(mean), interval, ratios, verdict)
