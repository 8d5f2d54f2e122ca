// What ends a `run`: a signal to the process, an AbortSignal, or `stop()`.
import { Scope } from "./waiting.js";

export interface StopOptions {
  /** Ends `run` as `stop()` does. */
  signal?: AbortSignal | undefined;
  /** Whether SIGTERM and SIGINT end `run`. By default they do. */
  handleSignals?: boolean;
}

/** How long each step of leaving may wait for the bus. */
export const LEAVE_TIMEOUT_MS = 5000;

const SIGNALS = ["SIGTERM", "SIGINT"] as const;
const running = new Set<Scope>();

function unlisten(): void {
  for (const name of SIGNALS) process.off(name, stopAll);
}

function stopAll(): void {
  // Without our listeners, a second signal does what it would have done.
  unlisten();
  const all = [...running];
  running.clear();
  for (const scope of all) scope.abort();
}

export async function untilStopped<T>(
  stopped: AbortSignal,
  options: StopOptions,
  run: (stop: Scope) => Promise<T>,
): Promise<T> {
  const scope = new Scope().follow(stopped).follow(options.signal);
  if ((options.handleSignals ?? true) && running.add(scope).size === 1) {
    for (const name of SIGNALS) process.on(name, stopAll);
  }
  try {
    return await scope.run(() => run(scope));
  } finally {
    if (running.delete(scope) && running.size === 0) unlisten();
  }
}
