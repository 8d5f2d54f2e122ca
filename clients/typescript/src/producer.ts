import { inRange, PublishError } from "./errors.js";
import type { TypeOrName } from "./event-type.js";
import type { Http } from "./http.js";
import type { JsonObject } from "./json.js";
import { describe } from "./log.js";
import { checkOptions } from "./options.js";
import { Outcomes } from "./outcomes.js";
import { type Outgoing, outgoingEvent, outgoingTombstone, type SendOptions } from "./outgoing.js";
import { type Entry, Publisher } from "./publisher.js";
import { withTraceContext } from "./trace.js";
import { Condition, Scope, sleep } from "./waiting.js";

const MAX_BATCH_EVENTS = 1000;
const MAX_BATCH_BYTES = 1 << 20;

export interface ProducerOptions {
  /** How long an event waits for others to join its batch. By default 5. */
  lingerMs?: number;
  /** For events that have no outcome yet. By default 32 MiB. */
  bufferBytes?: number;
  /** How long a batch is tried. By default 2 minutes. */
  retryForMs?: number;
}

interface Batch {
  entries: Entry[];
  bytes: number;
  openedAt: number;
  number: number;
}

/** Publishes the events of one type in batches, in the order of the calls. */
export class Producer<Event = JsonObject> {
  readonly #type: TypeOrName;
  readonly #options: Required<ProducerOptions>;
  readonly #publisher: Publisher;
  readonly #outcomes: Outcomes;
  readonly #progress = new Condition();
  /** The first is lingering or in flight. */
  readonly #batches: Batch[] = [];
  /** The batch that still takes events. */
  #open: Batch | undefined;
  #linger: AbortController | undefined;
  #opened = 0;
  #bytes = 0;
  #isClosed = false;

  /** @internal */
  constructor(
    http: Http,
    type: TypeOrName,
    { lingerMs = 5, bufferBytes = 32 << 20, retryForMs = 120_000 }: ProducerOptions,
  ) {
    this.#type = type;
    this.#options = {
      lingerMs: inRange("lingerMs", lingerMs, 0, 60_000),
      bufferBytes: inRange("bufferBytes", bufferBytes, 1, 2 ** 32),
      // An idempotency key lasts a day.
      retryForMs: inRange("retryForMs", retryForMs, 1, 86_400_000),
    };
    this.#publisher = new Publisher(http, type);
    this.#outcomes = new Outcomes(http.logger);
  }

  /**
   * Resolves once the event is stored, or rejects with a `PublishError`. It need not be awaited: `flush` and `close`
   * then throw its failure. It fails at once while the buffer is full, which `ready` avoids.
   */
  send(event: Event, options?: SendOptions): Promise<void> {
    if (options !== undefined) {
      const isData = typeof this.#type !== "string" && this.#type.category === "data";
      checkOptions(isData ? "send in the category data" : "send", options);
    }
    return this.#add(() => outgoingEvent(this.#type, event, options ?? {}));
  }

  /** Sends a tombstone for a compaction key. `fields` has what the type is partitioned by, if that is not the key. */
  delete(key: string, fields: JsonObject = {}): Promise<void> {
    return this.#add(() => outgoingTombstone(this.#type, key, fields));
  }

  /** Back-pressure for a loop that does not await its sends: waits until half of the buffer is free. */
  async ready(): Promise<void> {
    while (this.#bytes > this.#options.bufferBytes / 2) {
      this.#seal();
      await this.#progress.wait();
    }
  }

  /** Waits for all that was sent so far. Throws a `FlushError` for the failures that nobody waited on. */
  async flush(): Promise<void> {
    const last = this.#opened;
    this.#seal();
    while (this.#batches[0] && this.#batches[0].number <= last) await this.#progress.wait();
    this.#outcomes.report();
  }

  /** Takes no more events, and flushes. */
  close(): Promise<void> {
    this.#isClosed = true;
    return this.flush();
  }

  #add(prepare: () => Outgoing): Promise<void> {
    const [promise, settle] = this.#outcomes.create();
    try {
      if (this.#isClosed) throw new Error("the producer is closed");
      const event = prepare();
      const { bufferBytes } = this.#options;
      if (this.#bytes + event.bytes > bufferBytes) {
        throw new RangeError(
          `its ${event.bytes} bytes do not fit the buffer, where ${this.#bytes} of ${bufferBytes} are in use`,
        );
      }
      this.#append({ event, settle });
    } catch (error) {
      settle(new PublishError(describe(error), false, error));
    }
    return promise;
  }

  #append(entry: Entry): void {
    const { bytes, route } = entry.event;
    if (this.#open && (this.#open.bytes + bytes > MAX_BATCH_BYTES || this.#open.entries[0]?.event.route !== route))
      this.#seal();
    if (!this.#open) {
      this.#open = { entries: [], bytes: 0, openedAt: performance.now(), number: ++this.#opened };
      // Outside the caller's trace, which an instrumented fetch would pass on to the other events of the batch.
      if (this.#batches.push(this.#open) === 1) void withTraceContext(undefined, () => this.#drain());
    }
    this.#bytes += bytes;
    this.#open.bytes += bytes;
    if (this.#open.entries.push(entry) === MAX_BATCH_EVENTS) this.#seal();
  }

  #seal(): void {
    this.#open = undefined;
    this.#linger?.abort();
    this.#linger = undefined;
  }

  async #drain(): Promise<void> {
    const { lingerMs, retryForMs } = this.#options;
    let overdueBefore = -Infinity;
    for (let batch; (batch = this.#batches[0]);) {
      if (batch === this.#open) {
        this.#linger = new AbortController();
        await sleep(batch.openedAt + lingerMs - performance.now(), this.#linger.signal);
        if (batch === this.#open) this.#seal();
      }
      const { entries } = batch;
      if (batch.openedAt < overdueBefore) {
        const failure = new PublishError(`it waited ${retryForMs} ms behind a batch that failed`, false);
        for (const entry of entries) entry.settle(failure);
      } else {
        const deadline = new Scope().after(retryForMs);
        const startedAt = performance.now();
        await deadline.run((signal) => this.#publisher.publish(entries, signal));
        // Otherwise `close` would wait for a dead bus once for each batch.
        if (deadline.signal.aborted) overdueBefore = startedAt;
      }
      this.#batches.shift();
      this.#bytes -= batch.bytes;
      this.#progress.notify();
    }
  }
}
