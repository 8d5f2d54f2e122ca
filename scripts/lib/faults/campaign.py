"""Runs one seed on one back end: starts the clients, injects the faults and checks the history."""

import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random

from harness import CheckError, say, wait_until

from .access_checks import REFUSALS
from .checker import RECOVERY_S, check, recovery_s, stalled
from .cleanup_checks import evidence
from .clients import Clients
from .delivery_checks import subscriptions
from .history import load
from .orders import NAME, TYPE_PATH, definition
from .run import Run, Violation
from .schedule import UPGRADE, Round
from .testbed import Fault, Testbed

MAX_PARTITIONS = 12
DAY_MS = 86_400_000


class NoServiceError(Exception):
    """Ends the faults. The checker reports it from the history."""


@dataclass
class Result:
    violations: list[Violation] = field(default_factory=list)
    faults: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    overlaps: int = 0
    longest_recovery_s: float = 0

    def add(self, other: "Result") -> None:
        self.violations += other.violations
        self.faults += other.faults
        self.counts += other.counts
        self.overlaps += other.overlaps
        self.longest_recovery_s = max(self.longest_recovery_s, other.longest_recovery_s)


def run(
    testbed: Testbed, faults: dict[str, Fault], rounds: list[Round], load: float
) -> Result:
    result = Result()
    clients = Clients(
        testbed.nodes, testbed.history, testbed.random, testbed.feeds, load
    )
    try:
        testbed.sidecars.start_site()
        for node in testbed.nodes:
            node.start()
        clients.start_first(also_newer=UPGRADE not in faults)
        if not _recovers(testbed, "the start"):
            raise CheckError(
                f"there is no service before any fault: see {testbed.history.path}"
            )
        with suppress(NoServiceError):
            for names in rounds:
                _inject(testbed, {name: faults[name] for name in names}, result.counts)
                if UPGRADE in names:
                    clients.start_newer()
                    _require_service(testbed, "the start of the newer clients")
        clients.finish()
    finally:
        clients.close()
        testbed.sidecars.close()
        for node in testbed.nodes:
            node.process.kill()
        testbed.history.save()
    return _judge(testbed, result)


def _inject(testbed: Testbed, faults: dict[str, Fault], counts: Counter[str]) -> None:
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
    name = " and ".join(faults)
    history.add("note", fault=name, change=change)
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(node.retry, *changes[change]) if change else None
        # A random delay lets the fault hit any step of the change.
        time.sleep(random.uniform(0, 0.2))
        strike(testbed, faults)
        lasted = history.now() - began
        recovered = _recovers(testbed, name)
        if change and changing:
            counts[change] += 1
            claim = f"{change} finish when they are repeated"
            replace(testbed, fault=name).probe(claim, not changing.exception())
    back = (
        f"back in {history.now() - began - lasted:.1f} s" if recovered else "NOT BACK"
    )
    say(f"  {name}{f', with {change}' if change else ''}: {lasted:.1f} s, {back}")
    if not recovered:
        raise NoServiceError


def strike(testbed: Testbed, faults: dict[str, Fault]) -> None:
    """A second fault begins while the first is in force. Each ends in its own time."""
    first, *later = faults
    beds = {
        name: replace(testbed, fault=name, random=Random(testbed.random.random()))
        for name in faults
    }
    joined: list[Future[None]] = []
    is_joined = threading.Event()

    def inject(name: str, bed: Testbed) -> None:
        testbed.history.add("struck", fault=name)
        faults[name].inject(bed)

    def let_second_strike() -> None:
        if later and not joined:
            bed = replace(beds[later[0]], in_force=is_joined.set)
            joined.append(pool.submit(inject, later[0], bed))
            wait_until(60, lambda: is_joined.is_set() or joined[0].done(), 0.01)
            if is_joined.is_set():
                testbed.history.add("overlap", faults=list(faults))

    def await_service(stage: str) -> None:
        wait(joined)
        _require_service(testbed, stage)

    with ThreadPoolExecutor(1) as pool:
        bed = replace(
            beds[first], in_force=let_second_strike, await_service=await_service
        )
        inject(first, bed)
    for second in joined:
        second.result()
    if later and not is_joined.is_set():
        raise CheckError(f"{later[0]} did not overlap {first}")


def _require_service(testbed: Testbed, stage: str) -> None:
    if not _recovers(testbed, stage):
        raise NoServiceError


def _recovers(testbed: Testbed, fault: str) -> bool:
    history = testbed.history
    since = len(history.records)
    modes = [record["name"] for record in history.records if record["is"] == "mode"]
    history.add("healed", fault=fault, nodes=len(testbed.nodes), modes=modes)

    def is_back() -> bool:
        recent = Run(history.records[since:])
        return recovery_s(recent, recent.of["healed"][0]) is not None

    # Each look takes processor time from the clients, and more as the wait goes on.
    if wait_until(3, is_back, 0.1) or wait_until(RECOVERY_S + 12, is_back, 0.4):
        return True
    recent = Run(history.records[since:])
    waiting = stalled(recent, recent.of["healed"][0]) or [
        "a node's publisher or its events"
    ]
    say(f"  after {fault}, still waiting for: {', '.join(waiting)}")
    return False


def _judge(testbed: Testbed, result: Result) -> Result:
    records = load(testbed.history.path)
    result.violations = check(records)
    judged = Run(records)
    result.faults.update(struck["fault"] for struck in judged.of["struck"])
    result.overlaps = len(judged.of["overlap"])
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
    for log in run.of["log"]:
        if log["end"] == "target":
            counts[f"{log['mode']} events"] = sum(map(len, log["partitions"].values()))
    refused = (each["status"] in REFUSALS for each in run.of["outsider"])
    counts["requests without a right refused"] = sum(refused)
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
