// One stream of a subscription, from its first line until the consumer has left it.
import { setImmediate as nextTurn } from "node:timers/promises";
import { Backlog } from "./backlog.js";
import { connectionError, readLines } from "./body.js";
import { Commits, partitionOf } from "./commits.js";
import { ConnectionError, Defer, hasStatus, isTransient, Reject, RioniError } from "./errors.js";
import { type Http, MAX_BODY_BYTES, path } from "./http.js";
import { isObject, tryParse } from "./json.js";
import { describe, quote, quoteWithStack } from "./log.js";
import { type Cursor, type Dispatch, placeOf, type Received } from "./message.js";
import { backoffMs } from "./retry.js";
import { LEAVE_TIMEOUT_MS } from "./stopping.js";
import { Condition, Scope } from "./waiting.js";

const SILENCE_MS = 30_000;
const MAX_HANDLER_BACKOFF_MS = 30_000;

/** What the streams of one `run` share. */
export interface Reading {
  http: Http;
  /** The subscription's path. */
  path: string;
  dispatch: Dispatch;
  maxAttempts: number;
  maxUncommittedEvents: number;
  commitTimeoutMs: number;
  stop: AbortSignal;
  /** The failing event of each partition. */
  failures: Map<string, { offset: string; count: number }>;
}

interface Line {
  cursor?: Cursor;
  events?: unknown[];
  info?: { ending?: string; debug?: string };
}

export class Stream {
  /** Whether it got as far as finishing an event, or a closing line. */
  hasWorked = false;
  readonly #reading: Reading;
  readonly #id: string;
  readonly #backlog = new Backlog();
  readonly #changed = new Condition();
  readonly #commits: Commits;
  /** No handler starts after this. */
  readonly #leaving = new Scope();
  readonly #requests = new Scope();
  readonly #connection = new Scope();
  #ending: string | undefined;
  #fatal: unknown;

  constructor(reading: Reading, id: string) {
    this.#reading = reading;
    this.#id = id;
    const onRefusal = (error: unknown): void => this.#fail(error);
    this.#commits = new Commits({ ...reading, streamId: id, signal: this.#requests.signal, onRefusal });
  }

  /** Returns the closing line's `ending`, if one came. Throws what no reconnect would mend. */
  async run(response: Response): Promise<string | undefined> {
    this.#leaving.signal.addEventListener("abort", () => this.#changed.notify());
    this.#leaving.follow(this.#reading.stop);
    const background = Promise.all([this.#read(response), this.#commits.sendHeartbeats()]);
    try {
      await this.#handleAll();
    } finally {
      await this.#leave();
      await background;
    }
    if (this.#fatal) throw this.#fatal;
    return this.#ending;
  }

  /** Never waits for the handler, so neither the bus's write timeout nor fetch's body timeout can run out. */
  async #read(response: Response): Promise<void> {
    const silence = setTimeout(() => {
      // The bus is silent after a closing line, and a running handler needs the connection for its commit.
      if (!this.#leaving.signal.aborted) this.#connection.abort(new Error(`no line came for ${SILENCE_MS} ms`));
    }, SILENCE_MS);
    try {
      for await (const text of readLines(response, this.#connection.signal, MAX_BODY_BYTES)) {
        silence.refresh();
        if (!this.#leaving.signal.aborted) this.#take(text);
      }
      throw new Error("it ended without a closing line");
    } catch (error) {
      if (!this.#leaving.signal.aborted) this.#fail(connectionError("the stream", error));
    } finally {
      clearTimeout(silence);
    }
  }

  #take(text: string): void {
    const line = tryParse(text);
    if (!isObject(line)) throw new ConnectionError("a line of the stream is not a JSON object");
    const { cursor, events, info } = line as Line;
    if (info?.ending) {
      this.#ending = info.ending;
      this.hasWorked = true;
      if (info.ending === "commit_timeout") this.#warn(`the bus ended the stream: ${quote(info.debug ?? info.ending)}`);
      this.#leaving.abort();
    } else if (cursor && events?.length) {
      if (events.length > 1 || this.#backlog.size > 2 * this.#reading.maxUncommittedEvents) {
        throw new RioniError("the stream has more events than were asked for");
      }
      this.#commits.received(cursor);
      this.#backlog.add({ cursor, event: events[0] });
      this.#changed.notify();
    }
  }

  async #handleAll(): Promise<void> {
    while (!this.#leaving.signal.aborted) {
      const next = this.#backlog.next();
      if (typeof next === "number") {
        const due = Number.isFinite(next) ? setTimeout(() => this.#changed.notify(), next) : undefined;
        await this.#changed.wait();
        clearTimeout(due);
      } else {
        await this.#handle(next);
        // A handler that awaits no I/O would otherwise keep commits and signals waiting.
        await nextTurn();
      }
    }
  }

  async #handle(received: Received): Promise<void> {
    const { dispatch, failures, maxAttempts } = this.#reading;
    const { cursor } = received;
    const partition = partitionOf(cursor);
    const earlier = failures.get(partition);
    const attempt = earlier?.offset === cursor.offset ? earlier.count + 1 : 1;
    try {
      await dispatch(received, attempt, this.#leaving.signal);
      this.#commits.done(cursor);
    } catch (error) {
      if (!(error instanceof Reject)) {
        const cause = error instanceof Defer ? quote("only a queue's worker can defer") : quoteWithStack(error);
        this.#warn(`the handler failed on ${placeOf(cursor)}, attempt ${attempt}: ${cause}`);
        // It may have given up because of the signal, so this does not count.
        if (this.#leaving.signal.aborted) return;
        failures.set(partition, { offset: cursor.offset, count: attempt });
        if (attempt < maxAttempts) return this.#backlog.endTurn(received, backoffMs(attempt, MAX_HANDLER_BACKOFF_MS));
      }
      if (!(await this.#park(cursor, describe(error)))) return;
    }
    failures.delete(partition);
    this.#backlog.endTurn(received);
    this.hasWorked = true;
  }

  #park(cursor: Cursor, reason: string): Promise<boolean> {
    this.#warn(`rejecting ${placeOf(cursor)}: ${quote(reason)}`);
    return new Scope()
      .follow(this.#leaving.signal, LEAVE_TIMEOUT_MS)
      .run((signal) => this.#commits.reject(cursor, reason, signal));
  }

  #fail(error: unknown): void {
    if (!isTransient(error) && !hasStatus(error, 409, 422)) this.#fatal ??= error;
    else if (!this.#leaving.signal.aborted) this.#warn(`reconnecting after ${quote(error)}`);
    this.#leaving.abort();
  }

  async #leave(): Promise<void> {
    const { http, path: subscription } = this.#reading;
    this.#leaving.abort();
    this.#leaving.release();
    const isCommitted = await this.#requests.after(LEAVE_TIMEOUT_MS).run(() => this.#commits.flush());
    this.#requests.abort();
    if (!isCommitted) this.#warn("the last commit failed, so some events that are done will come again");
    await new Scope()
      .after(LEAVE_TIMEOUT_MS)
      .run((signal) => http.call({ method: "DELETE", path: subscription + path`/streams/${this.#id}`, signal }))
      .catch((error: unknown) => {
        if (!hasStatus(error, 404)) this.#warn(`the partitions are free only after the grace: ${quote(error)}`);
      });
    this.#connection.abort();
  }

  #warn(message: string): void {
    this.#reading.http.logger.warn(`rioni: ${message}`);
  }
}
