"""Runs one seed on one back end: starts the clients, injects the faults and checks the history."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from harness import CheckError, say, wait_until

from .checker import RECOVERY_S, check, recovery_s
from .cleanup_checks import evidence
from .clients import Clients
from .delivery_checks import subscriptions
from .history import load
from .orders import NAME, TYPE_PATH, definition
from .run import Run, Violation
from .testbed import Fault, Testbed

MAX_PARTITIONS = 12
DAY_MS = 86_400_000


@dataclass
class Result:
    violations: list[Violation] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    longest_recovery_s: float = 0

    def add(self, other: "Result") -> None:
        self.violations += other.violations
        self.faults += other.faults
        self.counts += other.counts
        self.longest_recovery_s = max(self.longest_recovery_s, other.longest_recovery_s)


def run(testbed: Testbed, faults: dict[str, Fault], count: int | None) -> Result:
    """With no count, injects each kind once."""
    plan: list[str] = []
    while len(plan) < (count or len(faults)):
        plan += testbed.random.sample(sorted(faults), len(faults))
    result, clients = Result(), None
    try:
        for node in testbed.nodes:
            node.start()
        clients = Clients(testbed.nodes, testbed.history, testbed.random)
        if not _recovers(testbed, "the start"):
            raise CheckError("there is no service before any fault")
        for name in plan[: count or len(faults)]:
            result.faults[name] += 1
            if not _inject(testbed, name, faults[name], result.counts):
                break
        clients.finish()
    finally:
        if clients:
            clients.close()
        for node in testbed.nodes:
            node.process.kill()
        testbed.history.save()
    return _judge(testbed, result)


def _inject(testbed: Testbed, name: str, fault: Fault, counts: Counter[str]) -> bool:
    """Returns False if service does not recover."""
    random, history = testbed.random, testbed.history
    node, began = random.choice(testbed.nodes), history.now()
    partitions = min(5 + counts["repartitionings"], MAX_PARTITIONS)
    # Longer than any wrong clock can make an event look old.
    retention = {"retention_time": random.randint(3 * DAY_MS, 4 * DAY_MS)}
    changes = {
        "retention changes": (
            "PUT",
            TYPE_PATH,
            definition(NAME, None) | {"options": retention},
        ),
        "repartitionings": (
            "PUT",
            f"{TYPE_PATH}/partition-count",
            {"partition_count": partitions},
        ),
        "timeline switches": (
            "POST",
            f"{TYPE_PATH}/timelines",
            {"storage_id": "default"},
        ),
    }
    change = random.choice([*changes, None, None])
    testbed.fault = name
    history.add("note", fault=name, change=change)
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(node.retry, *changes[change]) if change else None
        # A random delay lets the fault hit any step of the change.
        time.sleep(random.uniform(0, 0.2))
        fault()
        lasted = history.now() - began
        recovered = _recovers(testbed, name)
        if change and changing:
            counts[change] += 1
            testbed.probe(
                f"{change} finish when they are repeated", not changing.exception()
            )
    back = (
        f"back in {history.now() - began - lasted:.1f} s" if recovered else "NOT BACK"
    )
    say(f"  {name}{f', with {change}' if change else ''}: {lasted:.1f} s, {back}")
    return recovered


def _recovers(testbed: Testbed, fault: str) -> bool:
    history = testbed.history
    since = len(history.records)
    modes = [record["name"] for record in history.records if record["is"] == "mode"]
    history.add("healed", fault=fault, nodes=len(testbed.nodes), modes=modes)

    def is_back() -> bool:
        recent = Run(history.records[since:])
        return recovery_s(recent, recent.of["healed"][0]) is not None

    # Each look takes processor time from the clients.
    return wait_until(RECOVERY_S + 15, is_back, interval_s=0.5)


def _judge(testbed: Testbed, result: Result) -> Result:
    records = load(testbed.history.path)
    result.violations = check(records)
    judged = Run(records)
    times = (recovery_s(judged, healed) for healed in judged.of["healed"])
    result.longest_recovery_s = max(seconds or 0 for seconds in times)
    for sent in judged.of["publish"]:
        result.counts.update(f"events {outcome}" for outcome in sent["outcomes"])
    stored = [row["event"] for row in judged.of["stored"]]
    result.counts["duplicates from retries"] = len(stored) - len(set(stored))
    result.counts["commits"] = sum(commit["accepted"] for commit in judged.of["commit"])
    result.counts += _count_modes(judged)
    return result


def _count_modes(run: Run) -> Counter[str]:
    """Counts the cases that each mode's checks covered."""
    counts: Counter[str] = Counter()
    for outcome in ("acknowledged", "unknown"):
        sent = (zip(each["events"], each["outcomes"]) for each in run.of["keyed"])
        events = {event for pairs in sent for event, got in pairs if got == outcome}
        counts[f"keyed events once {outcome}"] = len(events)
    keys = [each["key"] for each in run.of["keyed"]]
    counts["keyed repeats"] = len(keys) - len(set(keys))
    counts["keyed batches in groups"] = sum(it["batches"] for it in run.of["grouped"])
    for mode in subscriptions(run):
        counts[f"{mode.name} accepted"] = len(mode.accepted - mode.parked)
        counts[f"{mode.name} parked"] = len(mode.parked)
    seen = evidence(run)
    counts["cleanup changes"] = len(run.of["retention"]) - len(
        {each["type"] for each in run.of["retention"]}
    )
    counts["events compacted"], counts["events expired"] = seen.compacted, seen.expired
    counts["events that outlived a change to compaction"] = seen.outlived_the_change
    deferred = (ack for ack in run.of["ack"] if ack["action"] == "defer")
    counts["deferrals"] = sum(ack["result"] == "done" for ack in deferred)
    counts.update(f"queue acks {ack['result']}" for ack in run.of["ack"])
    return counts
