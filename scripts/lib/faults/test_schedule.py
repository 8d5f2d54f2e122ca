"""A plan has the faults that were asked for, and pairs only those that may overlap."""

import unittest
from collections import Counter
from random import Random

from .schedule import UPGRADE, plan
from .testbed import Fault, breaking


def fault(*parts: str, can_lead: bool = True, can_join: bool = False) -> Fault:
    return Fault(lambda _: None, breaking(*parts), can_lead, can_join)


FAULTS = {
    "kill": fault("node", can_join=True),
    "pause": fault("node", can_join=True),
    "disk": fault("disk"),
    "clock": fault("node"),
    "flip": fault("log", can_lead=False),
}


class ScheduleTest(unittest.TestCase):
    def test_each_kind_comes_equally_often(self) -> None:
        names = Counter(name for each in plan(FAULTS, 20, Random(1)) for name in each)
        self.assertEqual(names, dict.fromkeys(FAULTS, 4))

    def test_only_faults_that_allow_it_overlap(self) -> None:
        pairs = {each for each in plan(FAULTS, 500, Random(1)) if len(each) > 1}
        self.assertEqual(pairs, {("disk", "kill"), ("disk", "pause")})

    def test_the_upgrade_comes_first_and_once(self) -> None:
        rounds = plan(FAULTS | {UPGRADE: fault("node")}, 30, Random(1))
        names = [name for each in rounds for name in each]
        self.assertEqual((names[0], names.count(UPGRADE), len(names)), (UPGRADE, 1, 30))
