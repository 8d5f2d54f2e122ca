// What a partition's consumer gets next. Reading it moves no cursor.

import { ApiError } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number, time } from "../lib/format.js";
import { jsonBlock } from "../lib/json.js";
import { searchStep } from "../lib/search.js";
import { card, deferred, empty } from "../lib/ui.js";
import { typeLink } from "./parts.js";

const MAX_EVENTS = 1000;
/** Each searches for a second, or brings a few megabytes. */
const MAX_STEPS = 5;

/** @typedef {import("../lib/search.js").StoredEvent} StoredEvent */

/**
 * @param {import("./observe.js").Subscription} subscription
 * @param {import("./observe.js").Partition} partition
 * @param {number} batchLimit
 * @param {AbortSignal} signal
 * @returns {HTMLElement}
 */
export function nextEvents({ filter }, { name, event_type, partition, offset = "BEGIN" }, batchLimit, signal) {
  async function load() {
    /** @type {StoredEvent[]} */
    const events = [];
    const wanted = Math.min(batchLimit, MAX_EVENTS);
    let rest = [{ partition, after: offset, through: "END" }];
    for (let steps = 0; steps < MAX_STEPS && rest.length && events.length < wanted; steps++) {
      const step = await searchStep(event_type, { filter, rest, limit: wanted - events.length }, signal);
      events.push(...step.events);
      rest = step.rest;
    }
    const isCut = rest.length > 0 && events.length < batchLimit;
    if (!events.length) return empty(`No event that you may read${filter ? " and that passes the filter" : ""} follows the cursor${isCut ? " closely" : ""}.`);
    const note = `The consumer takes up to ${count(batchLimit, "event")} at a time, and may fail on any of them.${isCut ? ` These are the first ${number(events.length)}.` : ""}`;
    return [batchLimit > 1 && h("p", { class: "muted" }, note), stepper(events)];
  }

  /** @type {(error: unknown) => HTMLElement} */
  const refused = (error) => {
    if (error instanceof ApiError && error.status === 403) return empty("You may not read ", typeLink(event_type), ".");
    throw error;
  };
  return card(`Next ${batchLimit > 1 ? "batch" : "event"} of ${name}`, deferred(() => load().catch(refused)));
}

/** @type {(events: StoredEvent[]) => import("../lib/dom.js").Child} */
function stepper(events) {
  const [place, body] = [h("strong", { class: "subs-page", role: "status" }), h("div", { class: "stack" })];
  let at = 0;
  /** @type {(label: string, step: number) => HTMLElement} */
  const button = (label, step) => h("button", { type: "button", "aria-label": `${label} in the batch`, onclick: () => show(at + step) }, label);
  const [previous, next] = [button("Previous", -1), button("Next", 1)];
  /** @type {(index: number) => void} */
  function show(index) {
    const event = events[index];
    if (!event) return;
    at = index;
    fill(place, `Event ${number(at + 1)} of ${number(events.length)}`);
    fill(body, h("small", { class: "row muted" }, h("code", {}, event.offset), time(event.time_ms)), jsonBlock(event.value));
    previous.ariaDisabled = at === 0 ? "true" : null;
    next.ariaDisabled = at === events.length - 1 ? "true" : null;
  }
  show(0);
  return [events.length > 1 && h("div", { class: "row" }, place, previous, next), body];
}
