"""The record of the clients' requests and replies, which is the checker's only input."""

import json
import threading
import time
from pathlib import Path
from typing import Any, Literal

# One line of the file. "at" is the time of writing, and "is" is one of these kinds:
#   publish  node, sent_at, events, outcomes: one attempt at one batch
#   keyed    publisher, key, sent_at, status, events, outcomes: the same, with a key
#   grouped  batches: so many more keyed batches were written together with others
#   receipt  partition, offset, events: the plain subscription's batch
#   commit   partition, offset, sent_at, accepted
#   cursors  sent_at, offsets: the committed cursors by partition, as a node showed them
#   mode     name, kind, above: the keys, or a further subscription and its filter's threshold
#   delivery mode, partition, offset, events: a batch or a request, with accepted; a lease,
#            with sent_at and receipt; attempt and early_s unless it is a stream's
#   ack      mode, partition, offset, attempt, receipt, sent_at, action, result: done, stale or unknown
#   parked   mode, partition, offset, reason: the dead letters, read at the end
#   stocked  type, event, key, sent_at, outcome: one event for a type whose cleanup changes
#   retention type, ms, sent_at, in_force: a definition of it, and whether the log had it by then
#   remaining type, sent_at, events: its whole log
#   skew     began_at: the embedded log's clock was wrong until now
#   healed   fault, nodes, modes
#   probe    fault, claim, holds: the result of a check that belongs to one fault
#   note     free-form fields, which the checker ignores
#   stored   partition, offset, event, total: the log, read at the end
Record = dict[str, Any]

# "invalid" is a refusal at validation, and "unknown" a write that may have been stored.
Outcome = Literal["acknowledged", "invalid", "not stored", "unknown"]


class History:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: list[Record] = []
        self._started = time.monotonic()
        self._lock = threading.Lock()

    def now(self) -> float:
        return time.monotonic() - self._started

    def add(self, kind: str, /, **fields: object) -> None:
        with self._lock:
            self.records.append({"is": kind, "at": self.now(), **fields})

    def save(self) -> None:
        with self._lock:
            self.path.write_text("".join(json.dumps(r) + "\n" for r in self.records))


def load(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text().splitlines()]
