"""Measures a node's peak rate, offers it five times that, and times its recovery."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator

from harness.node import Node
from harness.raw_http import head
from harness.usage import cpu_seconds

from . import Finding
from .client import DEADLINE_S, LoadClient

FACTOR = 5
PEAK_IN_FLIGHT = 16
PEAK_S = 6.0
FLOOD_S = 20.0
RECOVERY_S = 10.0
# The node has recovered once it acknowledges a batch this fast.
RECOVERED_LATENCY_S = 0.5


async def _peak(
    node: Node, client: LoadClient, publish: bytes
) -> tuple[float, float, int]:
    """Returns the batches stored per second, per CPU-second and in total."""
    start, cpu = time.monotonic(), cpu_seconds(node.pid)
    outcomes = await client.closed_loop(publish, PEAK_IN_FLIGHT, PEAK_S)
    stored = sum(outcome.status == 200 for outcome in outcomes)
    seconds, cpu = time.monotonic() - start, cpu_seconds(node.pid) - cpu
    return stored / seconds, stored / cpu, stored


async def run(node: Node, publish: bytes, size: int) -> AsyncIterator[Finding]:
    client, prober = LoadClient(node.port), LoadClient(node.port)
    peaks = [await _peak(node, client, publish) for _ in range(2)]
    peak, peak_by_cpu = max(each[0] for each in peaks), max(each[1] for each in peaks)
    yield (
        f"peak: {peak * size:,.0f} events/s, {peak_by_cpu * size:,.0f} per CPU-second",
        True,
    )

    start, cpu = time.monotonic(), cpu_seconds(node.pid)
    sent, probes = await asyncio.gather(
        client.open_loop(publish, FACTOR * peak, FLOOD_S),
        prober.open_loop(head("GET /health"), 5, FLOOD_S),
    )
    end, cpu = time.monotonic(), cpu_seconds(node.pid) - cpu
    stored = sum(each[2] for each in peaks)
    while time.monotonic() < end + 2 * RECOVERY_S:
        outcome = await prober.send(publish)
        stored += outcome.status == 200
        if outcome.status == 200 and outcome.seconds <= RECOVERED_LATENCY_S:
            break
        await asyncio.sleep(0.05)
    recovery = time.monotonic() - end
    outcomes, health = await asyncio.gather(*sent), await asyncio.gather(*probes)
    client.close()
    prober.close()

    offered = len(outcomes) / (end - start) / peak
    yield (
        f"offered: {offered:.1f} times the peak for {FLOOD_S:.0f} s",
        offered >= 0.95 * FACTOR,
    )
    statuses = Counter(outcome.status for outcome in outcomes)
    refusals = [outcome for outcome in outcomes if outcome.status != 200]
    proper = all(each.status in (429, 503) and each.retry_after for each in refusals)
    yield (
        (
            f"replies by status (0 is none): {dict(sorted(statuses.items()))}; "
            "refusals must be 429 or 503, with Retry-After"
        ),
        bool(refusals) and proper,
    )
    timely = sum(outcome.is_timely and outcome.ended_at <= end for outcome in outcomes)
    share, share_by_cpu = timely / (end - start) / peak, timely / cpu / peak_by_cpu
    # Other work on the machine changes the first figure, and hardly the second. An idle node
    # would still score well on the second, so the target is on the first.
    yield (
        (
            f"acknowledged within {DEADLINE_S:.0f} s: {share:.0%} of the peak per second "
            f"(at least 80%), {share_by_cpu:.0%} per CPU-second"
        ),
        share >= 0.8,
    )
    slowest = max(probe.seconds for probe in health)
    yield f"slowest /health: {slowest:.2f} s", all(probe.is_timely for probe in health)
    yield (
        f"recovery: {recovery:.1f} s (at most {RECOVERY_S:.0f})",
        recovery <= RECOVERY_S,
    )
    acknowledged = (stored + statuses[200]) * size
    logged = sum(node.event_counts("orders"))
    yield (
        f"events acknowledged: {acknowledged:,}; in the log: {logged:,}",
        acknowledged == logged,
    )
