import { inRange } from "./errors.js";
import type { TypeOrName } from "./event-type.js";
import { type Http, path } from "./http.js";
import { Leases } from "./leases.js";
import { dispatcher, type Handler, type Message } from "./message.js";
import { checkOptions } from "./options.js";
import { type StopOptions, untilStopped } from "./stopping.js";
import type { Subscription } from "./subscription.js";
import { Scope } from "./waiting.js";

export interface WorkOptions extends StopOptions {
  /** How many handlers run at once. By default 10. */
  concurrency?: number | undefined;
  /** How long the bus waits for a worker that has died. By default as the queue says. */
  leaseSeconds?: number | undefined;
}

/** Takes events from a queue. */
export class Worker<M = Message> {
  readonly subscriptionId: string;
  readonly #http: Http;
  readonly #types: readonly TypeOrName[];
  readonly #queue: Subscription["delivery"];
  readonly #stopped = new Scope();

  /** @internal */
  constructor(http: Http, types: readonly TypeOrName[], subscription: Subscription) {
    this.subscriptionId = subscription.id;
    this.#http = http;
    this.#types = types;
    this.#queue = subscription.delivery;
  }

  /** Resolves after a stop, once the running handlers have finished and the bus has their answers. */
  async run(handler: Handler<M>, options: WorkOptions = {}): Promise<void> {
    checkOptions("a worker's run", options);
    const work = {
      http: this.#http,
      path: path`/subscriptions/${this.subscriptionId}`,
      dispatch: dispatcher(this.#types, handler),
      concurrency: inRange("concurrency", options.concurrency ?? 10, 1, 10_000),
      leaseSeconds: inRange("leaseSeconds", options.leaseSeconds ?? this.#queue?.lease_seconds ?? 30, 1, 43_200),
      queueHasBackoff: typeof (this.#queue?.min_backoff_ms ?? this.#queue?.max_backoff_ms) === "number",
    };
    return untilStopped(this.#stopped.signal, options, (stop) => new Leases({ ...work, stop }).run());
  }

  /** Makes `run` return once the running handlers have finished. It is final. */
  stop(): void {
    this.#stopped.abort();
  }
}
