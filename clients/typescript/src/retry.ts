import { HttpError, isTransient } from "./errors.js";
import { type Logger, quote } from "./log.js";
import { sleep } from "./waiting.js";

/** The pause after so many failures in a row: it doubles from 100 ms, with jitter. */
export function backoffMs(failures: number, maxMs = 5000): number {
  return Math.min(maxMs, 100 * 2 ** failures) * (0.5 + Math.random() / 2);
}

export interface Retry {
  logger: Logger;
  /** Ends the retries. The last failure is then thrown. */
  signal: AbortSignal;
  /** Which failures to repeat, beside the transient ones. */
  also?: (error: unknown) => boolean;
}

export async function retry<T>({ logger, signal, also }: Retry, attempt: () => Promise<T>): Promise<T> {
  let last: unknown;
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (signal.aborted) throw last ?? error;
      if (!isTransient(error) && !also?.(error)) throw error;
      if (failures === 1) logger.warn(`rioni: trying again after ${quote(error)}`);
      last = error;
      await sleep(Math.max(backoffMs(failures), error instanceof HttpError ? error.retryAfterMs : 0), signal);
    }
  }
  throw last ?? signal.reason;
}
