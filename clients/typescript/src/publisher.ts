// Takes one batch to the bus, and finds out what became of each of its events.
import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { ConnectionError, hasStatus, HttpError, PublishError, TokenError } from "./errors.js";
import { nameOf, type TypeOrName } from "./event-type.js";
import { type Http, path } from "./http.js";
import { describe } from "./log.js";
import type { Settle } from "./outcomes.js";
import type { Outgoing } from "./outgoing.js";
import { retry } from "./retry.js";
import { categoryOf } from "./stored-type.js";

const GZIP_FROM_BYTES = 1024;
const TIMEOUT_MS = 30_000;
const compress = promisify(gzip);

export interface Entry {
  event: Outgoing;
  settle: Settle;
}

interface Item {
  publishing_status?: string;
  detail?: string;
}

/** The same bytes under the same key. */
interface Payload {
  entries: Entry[];
  headers: Record<string, string>;
  body: Uint8Array;
}

function itemsFor(entries: Entry[], body: unknown): (Item | null)[] {
  return Array.isArray(body) && body.length === entries.length ? body : [];
}

function mayHaveStored(error: unknown): boolean {
  if (error instanceof ConnectionError) return error.mayHaveArrived;
  if (error instanceof HttpError) return error.status >= 500 || [207, 409, 410].includes(error.status);
  return !(error instanceof TokenError);
}

export class Publisher {
  readonly #http: Http;
  readonly #type: TypeOrName;
  readonly #path: string;
  #fillsMetadata: boolean | undefined;

  constructor(http: Http, type: TypeOrName) {
    this.#http = http;
    this.#path = path`/event-types/${nameOf(type)}`;
    this.#type = type;
  }

  /** Settles every entry, at the latest when the signal is aborted. It never throws. */
  async publish(batch: Entry[], signal: AbortSignal, wasRefused = false): Promise<void> {
    let entries = batch;
    let mayBeStored = false;
    let isBegun = false;
    try {
      this.#fillsMetadata ??= (await categoryOf(this.#http, this.#type, signal)) !== "undefined";
      let payload = await this.#payload(entries);
      await retry({ logger: this.#http.logger, signal, also: (error) => hasStatus(error, 207, 409) }, async () => {
        try {
          if (payload.entries !== entries) payload = await this.#payload(entries);
          await this.#post(payload, signal, (rest) => (entries = rest));
        } catch (error) {
          mayBeStored ||= mayHaveStored(error);
          isBegun ||= hasStatus(error, 207);
          throw error;
        }
      });
      for (const entry of entries) entry.settle();
    } catch (error) {
      // Once a part is written, a new key would store that part twice.
      if (!isBegun && hasStatus(error, 400, 413, 422)) return this.#sortOut(entries, error, signal, wasRefused);
      const failure = new PublishError(describe(error), mayBeStored, error);
      for (const entry of entries) entry.settle(failure);
    }
  }

  async #payload(entries: Entry[]): Promise<Payload> {
    const body = Buffer.from(`[${entries.map(({ event }) => event.json(this.#fillsMetadata === true)).join(",")}]`);
    const headers = { "idempotency-key": randomUUID() };
    if (body.length < GZIP_FROM_BYTES) return { entries, headers, body };
    return { entries, headers: { ...headers, "content-encoding": "gzip" }, body: await compress(body, { level: 1 }) };
  }

  async #post(
    { entries, headers, body }: Payload,
    signal: AbortSignal,
    narrow: (rest: Entry[]) => void,
  ): Promise<void> {
    const at = `${this.#path}/${entries[0]?.event.route}`;
    const reply = await this.#http.once({ method: "POST", path: at, headers, body, signal, timeoutMs: TIMEOUT_MS });
    if (reply.status !== 207) return;
    const items = itemsFor(entries, reply.body);
    // Nakadi ignores the key, so it must not get the submitted events again.
    if (!reply.headers.has("idempotency-key")) {
      const isSubmitted = (index: number): boolean => items[index]?.publishing_status === "submitted";
      for (const entry of entries.filter((_, index) => isSubmitted(index))) entry.settle();
      narrow(entries.filter((_, index) => !isSubmitted(index)));
      if (entries.every((_, index) => isSubmitted(index))) return;
    }
    throw new HttpError(`POST ${at}`, 207, items.find((item) => item?.detail)?.detail ?? "", reply.body);
  }

  /** Fails the events at fault in a refused batch, and publishes the others in order. */
  async #sortOut(entries: Entry[], refusal: HttpError, signal: AbortSignal, wasRefused: boolean): Promise<void> {
    const items = itemsFor(entries, refusal.body);
    const namesCulprit = items.some((item) => item?.publishing_status === "failed");
    const allAtFault = !namesCulprit && (entries.length === 1 || refusal.status === 422);
    const rest: Entry[] = [];
    for (const [index, entry] of entries.entries()) {
      const item = items[index];
      if (!allAtFault && item?.publishing_status !== "failed") rest.push(entry);
      else entry.settle(new PublishError(item?.detail || refusal.message, false, refusal));
    }
    // A reply may name only its first culprit, so halving also keeps many of them from taking quadratic time.
    const half = namesCulprit && !wasRefused ? rest.length : Math.ceil(rest.length / 2);
    for (const part of [rest.slice(0, half), rest.slice(half)]) {
      if (part.length > 0) await this.publish(part, signal, true);
    }
  }
}
