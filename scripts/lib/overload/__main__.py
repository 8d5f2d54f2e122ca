"""Offers a node five times what it can take, clients that hold on to it, and noisy neighbours."""

import argparse
import asyncio
import os
import resource
import sys
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from harness import MIB, CheckError
from harness.client import encode
from harness.node import Node, fresh_node
from harness.raw_http import request
from harness.storage import EMBEDDED, KAFKA
from harness.usage import peak_resident_bytes

from . import Finding, flood, hogs, memory, neighbours

# The limits in docs/configuration.md that no flag is given for here: records waiting for the
# log, the read cache, and read-ahead.
OTHER_MIB = 256 + 64 + 64
ITEM = {
    "type": "object",
    "required": ["sku", "quantity"],
    "properties": {"sku": {"type": "string"}, "quantity": {"type": "integer"}},
}
SCHEMA = {"properties": {"items": {"type": "array", "items": ITEM}}}


def _publish_request(size: int) -> bytes:
    items = [{"sku": f"article-{n:04}", "quantity": n} for n in range(10)]
    metadata = {"eid": str(uuid.uuid4()), "occurred_at": "2024-03-15T09:41:27Z"}
    body = encode([{"metadata": metadata, "items": items}] * size)
    return request("POST /event-types/orders/events", body)


@contextmanager
def _node_on_one_core(binary: Path, settings: dict[str, str]) -> Iterator[Node]:
    cores = os.sched_getaffinity(0)
    own = {max(cores)}
    # The node inherits the affinity.
    os.sched_setaffinity(0, own)
    with fresh_node(binary, EMBEDDED, **settings) as node:
        os.sched_setaffinity(0, cores - own or cores)
        node.create_event_type(
            "orders",
            SCHEMA,
            category="business",
            enrichment_strategies=["metadata_enrichment"],
        )
        yield node
    os.sched_setaffinity(0, cores)


def _memory(node: Node, budget_mib: int) -> Finding:
    peak = peak_resident_bytes(node.pid) / MIB
    return f"peak memory: {peak:,.0f} MiB (at most {budget_mib})", peak <= budget_mib


async def _flood(arguments: argparse.Namespace) -> AsyncIterator[Finding]:
    size = arguments.batch
    yield f"one core, with batches of {size} events", True
    with _node_on_one_core(arguments.binary, {}) as node:
        async for finding in flood.run(node, _publish_request(size), size):
            yield finding
        yield _memory(node, OTHER_MIB + 256)


async def _hogs(arguments: argparse.Namespace) -> AsyncIterator[Finding]:
    small_limits = {
        "RIONI_MAX_CONNECTIONS": str(hogs.CONNECTIONS),
        "RIONI_MAX_BYTES_IN_FLIGHT": str(hogs.BODY_BYTES),
        "RIONI_STREAM_MEMORY_BYTES": str(hogs.STREAM_BYTES),
    }
    with _node_on_one_core(arguments.binary, small_limits) as node:
        async for finding in hogs.run(node, _publish_request(arguments.batch)):
            yield finding
        yield _memory(node, OTHER_MIB + (hogs.BODY_BYTES + hogs.STREAM_BYTES) // MIB)


def _neighbour(name: str, arguments: argparse.Namespace) -> AsyncIterator[Finding]:
    return neighbours.run(name, arguments.binary, arguments.backend)


def _budgets(arguments: argparse.Namespace) -> AsyncIterator[Finding]:
    return memory.run(arguments.binary, arguments.backend, arguments.row)


# Each part starts nodes of its own.
PARTS: dict[str, Callable[[argparse.Namespace], AsyncIterator[Finding]]] = {
    "flood": _flood,
    "hogs": _hogs,
    **{name: partial(_neighbour, name) for name in neighbours.NEIGHBOURS},
    "memory": _budgets,
}


async def _report(arguments: argparse.Namespace) -> bool:
    passed = True
    for name in arguments.only or PARTS:
        print(f"{name}:", flush=True)
        async for text, met in PARTS[name](arguments):
            print("ok  " if met else "MISS", text, flush=True)
            passed &= met
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/overload", description=__doc__)
    parser.add_argument(
        "--binary",
        type=Path,
        required=True,
        metavar="PATH",
        help="default: a debug build, which this client can outrun",
    )
    parser.add_argument(
        "--batch",
        type=int,
        default=100,
        metavar="N",
        help="events in a batch (default: 100)",
    )
    parser.add_argument(
        "--only",
        action="append",
        choices=PARTS,
        metavar="PART",
        help=f"run only this part; may be repeated: {', '.join(PARTS)}",
    )
    parser.add_argument(
        "--backend",
        choices=[EMBEDDED, KAFKA],
        help="run the noisy neighbours and memory on only this back end (default: both)",
    )
    parser.add_argument(
        "--row",
        action="append",
        choices=memory.ROWS,
        metavar="ROW",
        help=f"of memory, run only this row; may be repeated: {', '.join(memory.ROWS)}",
    )
    # For scripts/overload, which starts Kafka and Postgres only if they are needed.
    parser.add_argument("--print-needs", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.print_needs:
        on_both = {*neighbours.NEIGHBOURS, "memory"}.intersection(
            arguments.only or PARTS
        )
        print(KAFKA if on_both and arguments.backend != EMBEDDED else EMBEDDED)
        return 0
    _, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    print(arguments.binary)
    try:
        return 0 if asyncio.run(_report(arguments)) else 1
    except (CheckError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
