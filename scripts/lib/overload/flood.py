"""The peak, five times the peak, and the way back."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator

from harness.node import Node
from harness.raw_http import head
from harness.usage import cpu_seconds

from . import Finding
from .client import PATIENCE_S, Client

FACTOR = 5
PEAK_IN_FLIGHT = 16
PEAK_S = 6.0
FLOOD_S = 20.0
RECOVERY_S = 10.0
# The node has recovered once it acknowledges a batch this fast.
PROMPT_S = 0.5


async def _peak(node: Node, client: Client, publish: bytes) -> tuple[float, float, int]:
    """Batches a second, batches a CPU-second, and batches."""
    start, cpu = time.monotonic(), cpu_seconds(node.pid)
    answers = await client.closed_loop(publish, PEAK_IN_FLIGHT, PEAK_S)
    stored = sum(answer.status == 200 for answer in answers)
    seconds, cpu = time.monotonic() - start, cpu_seconds(node.pid) - cpu
    return stored / seconds, stored / cpu, stored


async def run(node: Node, publish: bytes, size: int) -> AsyncIterator[Finding]:
    client, prober = Client(node.port), Client(node.port)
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
        answer = await prober.send(publish)
        stored += answer.status == 200
        if answer.status == 200 and answer.seconds <= PROMPT_S:
            break
        await asyncio.sleep(0.05)
    recovery = time.monotonic() - end
    answers, health = await asyncio.gather(*sent), await asyncio.gather(*probes)
    client.hang_up()
    prober.hang_up()

    offered = len(answers) / (end - start) / peak
    yield (
        f"offered: {offered:.1f} times the peak for {FLOOD_S:.0f} s",
        offered >= 0.95 * FACTOR,
    )
    statuses = Counter(answer.status for answer in answers)
    refusals = [answer for answer in answers if answer.status != 200]
    proper = all(each.status in (429, 503) and each.retry_after for each in refusals)
    yield (
        (
            f"replies by status (0 is none): {dict(sorted(statuses.items()))}; "
            "refusals must be 429 or 503, with Retry-After"
        ),
        bool(refusals) and proper,
    )
    useful = sum(answer.useful and answer.ended_at <= end for answer in answers)
    share, share_by_cpu = useful / (end - start) / peak, useful / cpu / peak_by_cpu
    # Other work on the machine changes the first figure, and hardly the second. A node that
    # sat idle would flatter the second, so the first has a floor too.
    yield (
        (
            f"acknowledged within {PATIENCE_S:.0f} s: {share:.0%} of the peak per second "
            f"(at least 80%), {share_by_cpu:.0%} per CPU-second"
        ),
        share >= 0.8,
    )
    slowest = max(probe.seconds for probe in health)
    yield f"slowest /health: {slowest:.2f} s", all(probe.useful for probe in health)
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
