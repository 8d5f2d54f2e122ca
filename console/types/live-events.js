// The newest events, and each new one as it comes.

import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { badge, empty, failure, notice } from "../lib/ui.js";
import { eventList } from "./event-list.js";
import { follow } from "./follow.js";

const MAX_EVENTS = 250;
/** How far before the end of each partition it starts: at least, at most, and in all. */
const [LEAST_OFFSETS, MOST_OFFSETS, ALL_OFFSETS] = [4, 20, 500];

/**
 * @param {import("../lib/catalog.js").EventType} type
 * @param {string} filter
 * @param {boolean} isOnlyNew
 * @param {AbortSignal} signal
 * @returns {import("../lib/dom.js").Child}
 */
export function liveEvents(type, filter, isOnlyNew, signal) {
  const last = isOnlyNew ? 0 : Math.min(Math.max(Math.floor(ALL_OFFSETS / type.partition_count), LEAST_OFFSETS), MOST_OFFSETS);
  const [state, tally] = [h("span", { role: "status" }), h("span", { class: "muted tally" })];
  const [problem, filterProblem] = [h("div", { class: "report" }), h("div", { class: "report" })];
  const toggle = h("button", { type: "button", onclick: (event) => event.detail > 1 || (reading.signal.aborted ? resume() : stop("plain", "Paused")) });
  const nothing = empty(isOnlyNew ? "Waiting for new events." : "No recent events. New ones show here as they are published.");
  const list = eventList(MAX_EVENTS, true);
  const place = { filter, last };
  let reading = new AbortController();
  let received = 0;

  /** @type {(tone: import("../lib/ui.js").Tone, text: string) => void} */
  const stop = (tone, text) => {
    reading.abort();
    nothing.hidden = true;
    fill(state, badge(tone, text));
    fill(toggle, "Resume");
  };

  /** @type {import("./follow.js").Listener} */
  const listener = {
    connected: () => fill(state, badge("good", "Live")),
    interrupted: (cause) => fill(state, badge("warn", "Reconnecting"), " ", cause),
    batch(events, filterFailure) {
      if (filterFailure) fill(filterProblem, notice("warn", "The filter fails on some events, which are left out", filterFailure));
      received += events.length;
      // Not before the first keep-alive, which comes with the first events.
      nothing.hidden = received > 0;
      if (events.length === 0) return;
      list.add(events);
      fill(tally, count(received, "event"), received > MAX_EVENTS && `, the newest ${MAX_EVENTS} shown`, ". Times are UTC.");
    },
  };

  const resume = () => {
    reading = new AbortController();
    fill(state, badge("plain", "Connecting"));
    fill(toggle, "Pause");
    fill(problem);
    follow(type, place, listener, AbortSignal.any([signal, reading.signal])).catch((error) => {
      stop("bad", "Stopped");
      fill(problem, failure(error));
    });
  };

  nothing.hidden = true;
  resume();
  const reach = last > 0 && h("small", { class: "muted" }, `It starts ${last} offsets before the end of each partition. For earlier events, give a time or a filter.`);
  return [h("div", { class: "row" }, state, tally, toggle), problem, filterProblem, nothing, list.element, reach];
}
