// The kept events that pass a filter, from a time on, in the order of their times across partitions.

import { fill, h } from "../lib/dom.js";
import { count, number, time } from "../lib/format.js";
import { searchStep } from "../lib/search.js";
import { badge, empty, failure, notice } from "../lib/ui.js";
import { eventList } from "./event-list.js";

const EVENTS_AT_A_TIME = 200;
const MAX_EVENTS = 1000;
/** A step takes a second. */
const STEP_TIMEOUT_MS = 20_000;

/**
 * @param {import("../lib/catalog.js").EventType} type
 * @param {{ filter?: string, from?: string }} wanted
 * @param {() => void} followNew
 * @param {AbortSignal} signal
 * @returns {import("../lib/dom.js").Child}
 */
export function searchResults(type, { filter, from }, followNew, signal) {
  const [state, tally] = [h("span", { role: "status" }), h("span", { class: "muted tally long" })];
  const progress = h("progress", { "aria-label": "Searched" });
  const [problem, warnings, footer] = [h("div", { class: "report" }), h("div", { class: "stack report" }), h("div", { class: "stack report" })];
  const stop = h("button", { type: "button", onclick: () => running.abort() }, "Stop");
  const list = eventList(MAX_EVENTS, false);
  let running = new AbortController();
  /** @type {import("../lib/search.js").Range[] | undefined} */
  let rest;
  let [found, searched, failures, filterFailure] = [0, 0, 0, ""];

  /** @type {(step: import("../lib/search.js").Step) => void} */
  function show(step) {
    rest = step.rest;
    [found, searched, filterFailure] = [found + step.events.length, searched + step.searched, step.last_filter_failure ?? filterFailure];
    failures += step.filter_failures;
    list.add(step.events);
    const all = searched + step.remaining;
    Object.assign(progress, { max: all || 1, value: searched });
    const shown = found > MAX_EVENTS && `, the last ${number(MAX_EVENTS)} shown`;
    fill(tally, `Found ${count(found, "event")} in ${number(searched)} of ${count(all, "offset")}`, shown, ". The oldest come first, and times are UTC.");
    const failed = failures > 0 && notice("warn", `The filter failed on ${count(failures, "event")}, which it leaves out`, filterFailure);
    fill(warnings, failed, step.warnings.map((warning) => notice("warn", "Warning", warning)));
  }

  async function goOn() {
    running = new AbortController();
    const [ended, until] = [AbortSignal.any([signal, running.signal]), found + EVENTS_AT_A_TIME];
    for (const part of [problem, footer]) fill(part);
    fill(state, badge("info", "Searching"));
    stop.hidden = progress.hidden = false;
    try {
      while (found < until && rest?.length !== 0) {
        const step = AbortSignal.any([ended, AbortSignal.timeout(STEP_TIMEOUT_MS)]);
        show(await searchStep(type.name, { filter, limit: until - found, ...(rest ? { rest } : { from }) }, step));
      }
    } catch (error) {
      if (!ended.aborted) fill(problem, failure(error instanceof DOMException ? "The server does not answer." : error));
    }
    const isDone = rest?.length === 0;
    stop.hidden = true;
    progress.hidden = isDone || !rest;
    fill(state, isDone ? badge("good", "Searched to the end") : badge("plain", found < until ? "Stopped" : "More may follow"));
    const none = isDone && !found && empty(`No event ${from ? `since ${time(from)}` : "that is kept"}${filter ? " passes the filter" : " was found"}.`);
    fill(footer, none, h("div", {}, h("button", { type: "button", onclick: isDone ? followNew : goOn }, isDone ? "Follow new events" : "Search on")));
  }

  goOn();
  return [h("div", { class: "row" }, state, tally, stop), progress, problem, warnings, list.element, footer];
}
