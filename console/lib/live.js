// Keeps a part of a view current, and says so when it is not.

import { ApiError } from "./api.js";
import { h, redraw } from "./dom.js";
import { time } from "./format.js";
import { failure, notice } from "./ui.js";

/** A server that is frozen gives no error, so silence counts as one. */
const SLOW_MS = 5000;
const TIMEOUT_MS = 30_000;
const SILENT = "The server does not answer.";

/**
 * Repeats `load` while the page is in view, after a first call of `refresh`.
 * @param {number} pauseMs
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<unknown>} load It fetches, and draws.
 * @returns {{ warning: HTMLElement, refresh: () => Promise<boolean> }} `refresh` says whether it succeeded, and never fails.
 */
export function live(pauseMs, signal, load) {
  const warning = h("div", { class: "report" });
  let running = new AbortController();
  let [loadedAt, timer] = [0, 0];

  /** @type {(error: unknown) => void} */
  function warn(error) {
    const isOutage = error instanceof ApiError && (error.status === 0 || error.status === 429 || error.status >= 500);
    const text = isOutage && loadedAt && `${error.message} What follows is from ${time(loadedAt)}. Trying again…`;
    redraw(warning, text ? notice("bad", "Not current", text) : failure(error));
    warning.classList.add("stale");
  }

  async function refresh() {
    running.abort();
    clearTimeout(timer);
    const own = (running = new AbortController());
    const [ended, timeout] = [AbortSignal.any([signal, own.signal]), AbortSignal.timeout(TIMEOUT_MS)];
    timer = setTimeout(warn, SLOW_MS, new ApiError(0, SILENT));
    try {
      await load(AbortSignal.any([ended, timeout]));
      if (ended.aborted) return false;
      loadedAt = Date.now();
      redraw(warning);
      warning.classList.remove("stale");
      return true;
    } catch (error) {
      if (!ended.aborted) warn(timeout.aborted ? new ApiError(0, SILENT) : error);
      return false;
    } finally {
      if (!own.signal.aborted) clearTimeout(timer);
      if (!ended.aborted) timer = setTimeout(refreshIfSeen, pauseMs);
    }
  }

  const refreshIfSeen = () => document.hidden || signal.aborted || refresh();
  document.addEventListener("visibilitychange", refreshIfSeen, { signal });
  return { warning, refresh };
}
