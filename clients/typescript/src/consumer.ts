import { hasStatus, inRange, RioniError } from "./errors.js";
import type { TypeOrName } from "./event-type.js";
import { type Http, path } from "./http.js";
import { quote } from "./log.js";
import { dispatcher, type Handler, type Message, type Tombstone } from "./message.js";
import { checkOptions } from "./options.js";
import { backoffMs, retry } from "./retry.js";
import { type StopOptions, untilStopped } from "./stopping.js";
import { type Reading, Stream } from "./stream.js";
import { Scope, sleep } from "./waiting.js";

const OPEN_TIMEOUT_MS = 30_000;
/** A stream that opens just after a stop can still be left properly. */
const OPEN_GRACE_MS = 2000;
/** A stream that lasts this long resets the backoff. */
const STEADY_MS = 5000;

export interface ConsumeOptions extends StopOptions {
  /** An event whose handler has failed so often is rejected. By default it is tried for ever. */
  maxAttempts?: number | undefined;
  /** Return once all is handled up to a time, or up to what is newest when the stream opens. */
  until?: "end" | Date | undefined;
  /** Gets the deletions of a compacted type, in order with its events. */
  onTombstone?: Handler<Tombstone> | undefined;
  /** By default 100. */
  maxUncommittedEvents?: number;
  /** How long the bus waits for a consumer that has frozen. By default 30. */
  commitTimeoutSeconds?: number | undefined;
  /** How long the bus waits for commits after a broken connection. By default 5. */
  graceSeconds?: number;
}

/** Reads a subscription, in order within each partition. */
export class Consumer<M = Message> {
  readonly #http: Http;
  readonly #types: readonly TypeOrName[];
  readonly #stopped = new Scope();

  /** @internal */
  constructor(
    http: Http,
    types: readonly TypeOrName[],
    readonly subscriptionId: string,
  ) {
    this.#http = http;
    this.#types = types;
  }

  /** Gives the handler one event at a time. Resolves once it has left its stream, and says why it did. */
  async run(handler: Handler<M>, options: ConsumeOptions = {}): Promise<"stopped" | "end_reached"> {
    checkOptions("a consumer's run", options);
    const {
      maxAttempts,
      until,
      onTombstone,
      maxUncommittedEvents = 100,
      commitTimeoutSeconds = 30,
      graceSeconds = 5,
    } = options;
    const query = new URLSearchParams({
      batch_limit: "1",
      batch_flush_timeout: "5",
      max_uncommitted_events: String(inRange("maxUncommittedEvents", maxUncommittedEvents, 1, 1_000_000)),
      commit_timeout: String(inRange("commitTimeoutSeconds", commitTimeoutSeconds, 1, 3600)),
      grace_seconds: String(inRange("graceSeconds", graceSeconds, 0, 60)),
      ...(until && { until: until instanceof Date ? until.toISOString() : until }),
      ...(onTombstone && { tombstones: "true" }),
    });
    const reading = {
      http: this.#http,
      path: path`/subscriptions/${this.subscriptionId}`,
      dispatch: dispatcher(this.#types, handler, onTombstone),
      maxAttempts:
        maxAttempts === undefined ? Infinity : inRange("maxAttempts", maxAttempts, 1, Number.MAX_SAFE_INTEGER),
      maxUncommittedEvents,
      commitTimeoutMs: commitTimeoutSeconds * 1000,
      failures: new Map(),
    };
    return untilStopped(this.#stopped.signal, options, ({ signal }) =>
      readStreams({ ...reading, stop: signal }, query),
    );
  }

  /** Makes `run` return once the running handler has finished. It is final. */
  stop(): void {
    this.#stopped.abort();
  }
}

async function readStreams(reading: Reading, query: URLSearchParams): Promise<"stopped" | "end_reached"> {
  for (let failures = 0; ;) {
    const response = await open(reading, query);
    if (!response) return "stopped";
    const id = response.headers.get("x-nakadi-streamid");
    if (!id) {
      await response.body?.cancel();
      throw new RioniError("the stream's reply has no X-Nakadi-StreamId");
    }
    const openedAt = performance.now();
    const stream = new Stream(reading, id);
    if ((await stream.run(response)) === "end_reached") return "end_reached";
    failures = stream.hasWorked || performance.now() - openedAt > STEADY_MS ? 0 : failures + 1;
    await sleep(backoffMs(failures), reading.stop);
  }
}

/** Waits for a free slot and for the bus, for ever. Gives nothing after a stop. */
async function open(
  { http, path: subscription, stop }: Reading,
  query: URLSearchParams,
): Promise<Response | undefined> {
  // Batches of one event compress badly.
  const headers = { "accept-encoding": "identity" };
  const request = {
    method: "GET",
    path: `${subscription}/events?${query}`,
    headers,
    timeoutMs: OPEN_TIMEOUT_MS,
  } as const;
  for (let isFirst = true; !stop.aborted; isFirst = false) {
    try {
      return await retry({ logger: http.logger, signal: stop }, () =>
        new Scope()
          .follow(stop, OPEN_GRACE_MS)
          .run((signal) => http.open({ ...request, signal }, async (response) => response)),
      );
    } catch (error) {
      if (stop.aborted) break;
      if (!hasStatus(error, 409)) throw error;
      if (isFirst) http.logger.warn(`rioni: waiting for a partition: ${quote(error)}`);
      await sleep(250 + Math.random() * 500, stop);
    }
  }
  return undefined;
}
