// Tells the bus what a stream has done: commits, rejections and heartbeats.
import { hasStatus } from "./errors.js";
import { type Http, type Request, TIMEOUT_MS } from "./http.js";
import type { Cursor } from "./message.js";
import { sleep } from "./waiting.js";

export function partitionOf(cursor: Cursor): string {
  return `${cursor.event_type}/${cursor.partition}`;
}

export interface CommitTarget {
  http: Http;
  /** The subscription's path. */
  path: string;
  streamId: string;
  commitTimeoutMs: number;
  /** Ends all requests. */
  signal: AbortSignal;
  /** The bus has refused a request. */
  onRefusal(error: unknown): void;
}

export class Commits {
  readonly #target: CommitTarget;
  /** The last cursor received of each partition that has uncommitted events. */
  readonly #uncommitted = new Map<string, Cursor>();
  readonly #due = new Map<string, Cursor>();
  #sending: Promise<void> | undefined;

  constructor(target: CommitTarget) {
    this.#target = target;
  }

  received(cursor: Cursor): void {
    this.#uncommitted.set(partitionOf(cursor), cursor);
  }

  /** Commits in the background. */
  done(cursor: Cursor): void {
    this.#due.set(partitionOf(cursor), cursor);
    this.#sending ??= this.#sendDue();
  }

  /** Whether all that is done has been committed, once no commit is in flight. */
  async flush(): Promise<boolean> {
    await this.#sending;
    return this.#due.size === 0;
  }

  /** Parks an event, which also commits it. Returns false if that did not happen. */
  async reject(cursor: Cursor, reason: string, signal: AbortSignal): Promise<boolean> {
    try {
      // 409: there is no room for a dead letter yet.
      await this.#target.http.call({ ...this.#request("reject", { cursor, reason }), signal }, (error) =>
        hasStatus(error, 409),
      );
      this.#due.delete(partitionOf(cursor));
      this.#confirm(cursor);
      return true;
    } catch (error) {
      // 410: the log no longer has the event, so there is nothing to park.
      if (hasStatus(error, 410)) this.done(cursor);
      else if (!signal.aborted) this.#target.onRefusal(error);
      return hasStatus(error, 410);
    }
  }

  /** Runs until the target's signal is aborted, or the bus refuses. */
  async sendHeartbeats(): Promise<void> {
    const { http, signal, commitTimeoutMs, onRefusal } = this.#target;
    try {
      while (!signal.aborted) {
        await sleep(commitTimeoutMs / 3, signal);
        if (this.#uncommitted.size > 0) await http.call(this.#request("heartbeat"));
      }
    } catch (error) {
      if (!signal.aborted) onRefusal(error);
    }
  }

  async #sendDue(): Promise<void> {
    const { http, signal, onRefusal } = this.#target;
    try {
      while (this.#due.size > 0) {
        const items = [...this.#due.values()];
        await http.call(this.#request("cursors", { items }));
        for (const cursor of items) this.#confirm(cursor);
      }
      // After a failure it stays set, so this stream commits no more.
      this.#sending = undefined;
    } catch (error) {
      if (!signal.aborted) onRefusal(error);
    }
  }

  #confirm(cursor: Cursor): void {
    const partition = partitionOf(cursor);
    for (const cursors of [this.#due, this.#uncommitted])
      if (cursors.get(partition) === cursor) cursors.delete(partition);
  }

  #request(route: string, body?: unknown): Request {
    const { path, streamId, signal, commitTimeoutMs } = this.#target;
    // A request that hangs must leave time for another.
    const timeoutMs = Math.min(TIMEOUT_MS, Math.max(1000, Math.round(commitTimeoutMs / 3)));
    return {
      method: "POST",
      path: `${path}/${route}`,
      headers: { "x-nakadi-streamid": streamId },
      body,
      signal,
      timeoutMs,
    };
  }
}
