// A worker's answers to the bus: in batches, one request at a time, so that a renewal never follows its release.
import type { Http, Request } from "./http.js";

const MAX_BATCH_ITEMS = 1000;

export interface Ack {
  action: "accept" | "release" | "reject" | "renew" | "defer";
  seconds?: number | undefined;
  reason?: string;
}

interface Pending {
  item: Ack & { receipt: string };
  resolve(result: string): void;
  reject(error: unknown): void;
}

export class Acks {
  readonly #http: Http;
  readonly #request: Request;
  /** At most a renewal and an outcome for each of the worker's places. */
  readonly #pending: Pending[] = [];
  #isSending = false;

  constructor(http: Http, request: Request) {
    this.#http = http;
    this.#request = request;
  }

  /** Gives the bus's `result`. */
  send(receipt: string, ack: Ack): Promise<string> {
    return new Promise((resolve, reject) => {
      this.#pending.push({ item: { receipt, ...ack }, resolve, reject });
      // Handlers that end in the same turn share a request.
      if (!this.#isSending) setImmediate(() => void this.#drain());
      this.#isSending = true;
    });
  }

  async #drain(): Promise<void> {
    while (this.#pending.length > 0) {
      const batch = this.#pending.splice(0, MAX_BATCH_ITEMS);
      try {
        const request = { ...this.#request, body: { items: batch.map(({ item }) => item) } };
        const { body } = await this.#http.call<{ items: { result: string }[] }>(request);
        batch.forEach(({ resolve }, index) => resolve(body.items[index]?.result ?? "missing"));
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    this.#isSending = false;
  }
}
