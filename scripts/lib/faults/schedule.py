"""Chooses the order of a seed's faults, and which of them overlap."""

from random import Random

from .testbed import Fault

UPGRADE = "rolling upgrade"
# Of the faults that could be joined by a second one.
JOINED_SHARE = 0.6
# A fault, and maybe a second that strikes while it is in force.
Round = tuple[str, ...]


def plan(faults: dict[str, Fault], count: int | None, random: Random) -> list[Round]:
    """Goes through all kinds before it repeats one. With no count, it has each kind once.

    An upgrade comes first and only once, since the older version cannot start again.
    """
    count = count or len(faults)
    kinds = sorted(faults.keys() - {UPGRADE})
    names = [UPGRADE] if UPGRADE in faults else []
    while kinds and len(names) < count:
        names += random.sample(kinds, len(kinds))
    del names[count:]
    rounds: list[Round] = []
    while names:
        first = names.pop(0)
        joiners = [name for name in names if can_overlap(faults[first], faults[name])]
        has_overlap = any(len(earlier) > 1 for earlier in rounds)
        # The first chance is taken, so that a short run has an overlap too.
        if joiners and (random.random() < JOINED_SHARE or not has_overlap):
            names.remove(joiners[0])
            rounds.append((first, joiners[0]))
        else:
            rounds.append((first,))
    return rounds


def can_overlap(first: Fault, second: Fault) -> bool:
    return first.can_lead and second.can_join and first.parts.isdisjoint(second.parts)
