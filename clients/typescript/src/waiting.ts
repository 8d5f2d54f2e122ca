// Timers and signals. AbortSignal.any is avoided: in Node 20 it loses timeouts to the garbage collector, and leaks.
import { setMaxListeners } from "node:events";
import { setTimeout as timer } from "node:timers/promises";

/** Resolves after the time, or as soon as the signal is aborted. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await timer(Math.max(0, ms), undefined, { signal }).catch(() => {});
}

/** An `AbortController` that can follow signals and timers, until it is released. */
export class Scope extends AbortController {
  #undo: (() => void)[] = [];

  constructor() {
    super();
    setMaxListeners(0, this.signal);
  }

  /** Aborts when `signal` does, or `graceMs` after that. */
  follow(signal: AbortSignal | undefined, graceMs = 0): this {
    const react = (): void => void (graceMs ? this.after(graceMs) : this.abort(signal?.reason));
    if (signal?.aborted) react();
    signal?.addEventListener("abort", react, { once: true });
    this.#undo.push(() => signal?.removeEventListener("abort", react));
    return this;
  }

  after(ms: number): this {
    const timeout = setTimeout(() => this.abort(new DOMException(`timed out after ${ms} ms`, "TimeoutError")), ms);
    this.#undo.push(() => clearTimeout(timeout));
    return this;
  }

  release(): void {
    for (const undo of this.#undo.splice(0)) undo();
  }

  /** Releases the scope once the work has ended. */
  async run<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    try {
      return await work(this.signal);
    } finally {
      this.release();
    }
  }
}

/** Stops waiting for work that others may share. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    void work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** A condition variable: waiters look at the state again after each `notify`. */
export class Condition {
  #next: Promise<void> | undefined;
  #wake = (): void => {};

  wait(): Promise<void> {
    return (this.#next ??= new Promise((resolve) => (this.#wake = resolve)));
  }

  notify(): void {
    this.#next = undefined;
    this.#wake();
  }
}
