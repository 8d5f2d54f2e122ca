// The promises that a producer gives out. One that nobody waits on must neither crash Node nor hide its failure.
import { FlushError, type PublishError } from "./errors.js";
import { type Logger, quote } from "./log.js";

const MAX_KEPT_ERRORS = 100;

/** `await`, `catch`, `finally` and `Promise.all` all call a subclass's `then`. */
class WatchedPromise extends Promise<void> {
  static override readonly [Symbol.species] = Promise;
  onWait: (() => void) | undefined;

  // oxlint-disable-next-line no-thenable -- it is a promise
  override then<A = void, B = never>(
    fulfilled?: ((value: void) => A | PromiseLike<A>) | null,
    rejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.onWait?.();
    this.onWait = undefined;
    return super.then(fulfilled, rejected);
  }
}

export type Settle = (error?: PublishError) => void;

/** The failures since the last report that nobody has waited on. */
interface Unseen {
  count: number;
  errors: Set<PublishError[]>;
}

export class Outcomes {
  #unseen: Unseen = { count: 0, errors: new Set() };

  constructor(private readonly logger: Logger) {}

  create(): [Promise<void>, Settle] {
    let finish: Settle;
    const promise = new WatchedPromise((resolve, reject) => (finish = (error) => (error ? reject(error) : resolve())));
    promise.catch(() => {});
    let isWaitedOn = false;
    promise.onWait = () => (isWaitedOn = true);
    const settle: Settle = (error) => {
      if (error && !isWaitedOn) promise.onWait = this.#keep(error);
      finish(error);
    };
    return [promise, settle];
  }

  /** Throws each unseen failure once. */
  report(): void {
    const { count, errors } = this.#unseen;
    this.#unseen = { count: 0, errors: new Set() };
    if (count > 0) throw new FlushError(count, [...errors].flat());
  }

  /** Returns what to do if somebody waits after all. */
  #keep(error: PublishError): () => void {
    const unseen = this.#unseen;
    // Boxed, since the events of a batch share one error.
    const box = [error];
    if (unseen.errors.size < MAX_KEPT_ERRORS) unseen.errors.add(box);
    if (unseen.count++ === 0) {
      // For a program that never flushes. The caller of `send` gets its turn first.
      setImmediate(() => {
        if (unseen === this.#unseen && unseen.errors.has(box))
          this.logger.warn(`rioni: a send failed: ${quote(error)}`);
      });
    }
    return () => {
      unseen.count--;
      unseen.errors.delete(box);
    };
  }
}
