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
#   mode     name, kind, above, after: the keys, a feed, a relay's copy, or a further subscription
#            with its filter's threshold and the offsets that it starts after
#   delivery mode, partition, offset, events: a batch or a request, with accepted; a lease,
#            with sent_at and receipt; attempt and early_s unless it is a stream's
#   ack      mode, partition, offset, attempt, receipt, sent_at, action, result: done, stale or unknown
#   parked   mode, partition, offset, reason: the dead letters, read at the end
#   stocked  type, event, key, sent_at, outcome: one event for a type whose cleanup changes
#   retention type, ms, sent_at, in_force: a definition of it, and whether the log had it by then
#   remaining type, sent_at, events: its whole log
#   fed      mode, sent_at, events, bodies, outcome: a feed's batch or transaction
#   fetched  mode, partition, events, bodies: a batch of the subscription to a feed or a copy
#   log      mode, end, partitions: all events at the source or the target, read at the end
#   exit     name, status, started_at: a relay or an outbox ended by itself
#   secured  the nodes ask for tokens
#   outsider attempt, status: a request without a right
#   struck   fault: it is about to begin
#   overlap  faults: these two are in force
#   skew     began_at: the embedded log's clock was wrong until now
#   healed   fault, nodes, modes
#   probe    fault, claim, holds: the result of a check that belongs to one fault
#   note     free-form fields, which the checker ignores
#   stored   partition, offset, event, total: the log, read at the end
Record = dict[str, Any]

# "invalid" is a refusal at validation or a record that is no event, and "unknown" a write that may have been stored.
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
