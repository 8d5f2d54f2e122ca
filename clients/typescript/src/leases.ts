// One `run` of a worker: it leases events, keeps them while their handlers run, and answers for each.
import { type Ack, Acks } from "./acks.js";
import { Defer, Reject } from "./errors.js";
import { type Http, TIMEOUT_MS } from "./http.js";
import { describe, quote, quoteWithStack } from "./log.js";
import { type Dispatch, placeOf, type Received } from "./message.js";
import { retry } from "./retry.js";
import { LEAVE_TIMEOUT_MS } from "./stopping.js";
import { Condition, Scope } from "./waiting.js";

/** Short, since a poll is awaited at a stop: hanging up could leave events leased to nobody. */
const POLL_SECONDS = 2;
const MAX_POLL_EVENTS = 1000;
const MAX_RELEASE_SECONDS = 60;
const GIVE_BACK: Ack = { action: "defer", seconds: 0 };

export interface Work {
  http: Http;
  /** The subscription's path. */
  path: string;
  dispatch: Dispatch;
  concurrency: number;
  leaseSeconds: number;
  queueHasBackoff: boolean;
  stop: Scope;
}

interface Job extends Received {
  receipt: string;
  attempt: number;
}

export class Leases {
  readonly #work: Work;
  readonly #acks: Acks;
  readonly #requests = new Scope();
  readonly #changed = new Condition();
  /** The jobs whose handlers run. */
  readonly #running = new Map<Job, { scope: Scope; canRenew: boolean }>();
  /** Those, and the ones whose answer is on its way. */
  #held = 0;
  #fatal: unknown;

  constructor(work: Work) {
    this.#work = work;
    // A request that hangs must leave time for a renewal.
    const timeoutMs = Math.min(TIMEOUT_MS, Math.max(2000, Math.round((work.leaseSeconds * 1000) / 3)));
    this.#acks = new Acks(work.http, {
      method: "POST",
      path: `${work.path}/acks`,
      signal: this.#requests.signal,
      timeoutMs,
    });
  }

  async run(): Promise<void> {
    const { stop, concurrency, leaseSeconds } = this.#work;
    const renewals = setInterval(() => this.#renewAll(), (leaseSeconds * 1000) / 3);
    stop.signal.addEventListener("abort", () => this.#changed.notify());
    while (!stop.signal.aborted) {
      if (this.#held >= concurrency) await this.#changed.wait();
      else for (const job of await this.#receive(concurrency - this.#held)) void this.#process(job);
    }
    while (this.#running.size > 0) await this.#changed.wait();
    clearInterval(renewals);
    await this.#requests.after(LEAVE_TIMEOUT_MS).run(async () => {
      while (this.#held > 0) await this.#changed.wait();
    });
    if (this.#fatal) throw this.#fatal;
  }

  async #receive(places: number): Promise<Job[]> {
    const { http, path, stop, leaseSeconds } = this.#work;
    const body = {
      max_events: Math.min(places, MAX_POLL_EVENTS),
      wait_seconds: POLL_SECONDS,
      lease_seconds: leaseSeconds,
    };
    const request = {
      method: "POST",
      path: `${path}/receive`,
      body,
      timeoutMs: TIMEOUT_MS + POLL_SECONDS * 1000,
    } as const;
    try {
      const reply = await retry({ logger: http.logger, signal: stop.signal }, () =>
        new Scope()
          .follow(stop.signal, LEAVE_TIMEOUT_MS)
          .run((signal) => http.once<{ items: Job[] }>({ ...request, signal })),
      );
      return [...reply.body.items];
    } catch (error) {
      if (!stop.signal.aborted) this.#fail(error);
      return [];
    }
  }

  async #process(job: Job): Promise<void> {
    this.#held++;
    await this.#answer(job, this.#work.stop.signal.aborted ? GIVE_BACK : await this.#handle(job));
    this.#held--;
    this.#changed.notify();
  }

  async #handle(job: Job): Promise<Ack> {
    const { dispatch, stop, queueHasBackoff } = this.#work;
    const scope = new Scope().follow(stop.signal);
    this.#running.set(job, { scope, canRenew: true });
    try {
      await scope.run((signal) => dispatch(job, job.attempt, signal));
      return { action: "accept" };
    } catch (error) {
      if (error instanceof Defer) return { action: "defer", seconds: Math.ceil(error.seconds) };
      if (error instanceof Reject) {
        this.#warn(`rejecting ${placeOf(job.cursor)}: ${quote(error)}`);
        return { action: "reject", reason: describe(error) };
      }
      this.#warn(`the handler failed on ${placeOf(job.cursor)}, attempt ${job.attempt}: ${quoteWithStack(error)}`);
      // It may have given up because of the signal, so this does not count.
      if (stop.signal.aborted) return GIVE_BACK;
      const seconds = queueHasBackoff ? undefined : Math.min(2 ** (job.attempt - 1), MAX_RELEASE_SECONDS);
      return { action: "release", reason: describe(error), seconds };
    } finally {
      this.#running.delete(job);
      this.#changed.notify();
    }
  }

  #renewAll(): void {
    for (const [job, lease] of this.#running) {
      if (!lease.canRenew) continue;
      lease.canRenew = false;
      void this.#answer(job, { action: "renew", seconds: this.#work.leaseSeconds }).then((isDone) => {
        lease.canRenew = isDone;
        if (!isDone) lease.scope.abort();
      });
    }
  }

  async #answer(job: Job, ack: Ack): Promise<boolean> {
    const result = await this.#acks.send(job.receipt, ack).catch((error: unknown) => {
      if (!this.#requests.signal.aborted) this.#fail(error);
      return error;
    });
    if (result !== "done") this.#warn(`could not ${ack.action} ${placeOf(job.cursor)}: ${quote(result)}`);
    return result === "done";
  }

  #fail(error: unknown): void {
    this.#fatal ??= error;
    this.#work.stop.abort();
  }

  #warn(message: string): void {
    this.#work.http.logger.warn(`rioni: ${message}`);
  }
}
