// Waiting and repeating, for as long as a view is shown.

/** A browser has six connections to a server, and the next view needs some. */
const AT_ONCE = 3;

/**
 * Resolves early once the signal is aborted.
 * @param {number} ms
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export function pause(ms, signal) {
  return new Promise((resolve) => {
    const timer = setTimeout(done, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", done);
    function done() {
      clearTimeout(timer);
      signal.removeEventListener("abort", done);
      resolve();
    }
  });
}

/**
 * Does the work after each pause, unless the page is hidden. A failure is reported, and it goes on.
 * @param {number} ms
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} work
 * @param {(error: unknown) => void} failed
 * @returns {Promise<void>}
 */
export async function repeat(ms, signal, work, failed) {
  for (await pause(ms, signal); !signal.aborted; await pause(ms, signal)) {
    if (!document.hidden) await work().catch((error) => signal.aborted || failed(error));
  }
}

/**
 * Works through the items in order, a few at a time.
 * @template Item
 * @param {Item[]} items
 * @param {AbortSignal} signal
 * @param {(item: Item) => Promise<unknown>} work
 * @returns {Promise<void>}
 */
export async function fewAtATime(items, signal, work) {
  const waiting = items.values();
  const worker = async () => {
    for (const item of waiting) {
      if (signal.aborted) return;
      await work(item);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
}
