// The events that a stream has received and not handled: a queue for each partition, served in turn.
import { partitionOf } from "./commits.js";
import type { Received } from "./message.js";

interface Queue {
  events: Received[];
  /** Until then its first event is backing off. */
  dueAt: number;
}

export class Backlog {
  /** In the order of their turns. None is empty. */
  readonly #queues = new Map<string, Queue>();
  size = 0;

  add(received: Received): void {
    const partition = partitionOf(received.cursor);
    const queue = this.#queues.get(partition) ?? { events: [], dueAt: 0 };
    queue.events.push(received);
    this.#queues.set(partition, queue);
    this.size++;
  }

  /** The event whose turn it is, or else the milliseconds until one is due. */
  next(): Received | number {
    const now = performance.now();
    let waitMs = Infinity;
    for (const { events, dueAt } of this.#queues.values()) {
      if (events[0] && dueAt <= now) return events[0];
      waitMs = Math.min(waitMs, dueAt - now);
    }
    return waitMs;
  }

  /** Ends an event's turn. With `retryInMs` it stays first in its partition. */
  endTurn({ cursor }: Received, retryInMs?: number): void {
    const partition = partitionOf(cursor);
    const queue = this.#queues.get(partition);
    if (!queue) return;
    if (retryInMs === undefined) {
      queue.events.shift();
      this.size--;
    } else {
      queue.dueAt = performance.now() + retryInMs;
    }
    this.#queues.delete(partition);
    if (queue.events.length > 0) this.#queues.set(partition, queue);
  }
}
