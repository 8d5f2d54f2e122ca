// Events as they arrive, or from a time on.

import { fill, h } from "../lib/dom.js";
import { count, parseTime } from "../lib/format.js";
import { badge, card, empty, failure, field, notice } from "../lib/ui.js";
import { eventList, MAX_EVENTS } from "./event-list.js";
import { BATCH_LIMIT, follow } from "./follow.js";

/** After a jump it pauses at this many, before the list would drop any that nobody has seen. */
const EVENTS_AT_A_TIME = MAX_EVENTS - BATCH_LIMIT;

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {import("../lib/catalog.js").EventType} type
 * @returns {import("../lib/dom.js").Child}
 */
export function tail(context, type) {
  const input = (/** @type {string} */ name, /** @type {string} */ placeholder) =>
    h("input", { class: "mono", value: context.query.get(name), placeholder, spellcheck: "false", autocapitalize: "off" });
  const [filter, from] = [input("filter", "event.total > 100"), input("from", "The latest events")];
  const [state, tally] = [h("span", { role: "status" }), h("span", { class: "muted tally" })];
  const [problem, filterProblem] = [h("div", { class: "report" }), h("div", { class: "report" })];
  const toggle = h("button", { type: "button", onclick: () => (reading.signal.aborted ? resume() : stop("plain", "Paused")) });
  const nothing = empty("No events yet. They show here as they are published.");
  const list = eventList();

  /** @type {import("./follow.js").Place} */
  let place = { filter: "", from: null };
  let reading = new AbortController();
  let received = 0;

  /** @type {(tone: import("../lib/ui.js").Tone, text: string) => void} */
  const stop = (tone, text) => {
    reading.abort();
    nothing.hidden = true;
    fill(state, badge(tone, text));
    fill(toggle, "Resume");
  };

  const resume = () => {
    reading.abort();
    reading = new AbortController();
    const pauseAt = place.from ? received + EVENTS_AT_A_TIME : Infinity;
    fill(state, badge("plain", "Connecting"));
    fill(toggle, "Pause");
    fill(problem);
    /** @type {import("./follow.js").Listener} */
    const listener = {
      connected() {
        nothing.hidden = received > 0;
        fill(state, badge("good", "Live"));
      },
      interrupted: (cause) => fill(state, badge("warn", "Reconnecting"), " ", cause),
      batch(events, filterFailure) {
        if (filterFailure) fill(filterProblem, notice("warn", "The filter fails on some events, which are left out", filterFailure));
        if (events.length === 0) return;
        received += events.length;
        nothing.hidden = true;
        list.add(events);
        fill(tally, count(received, "event"), received > MAX_EVENTS && `, the last ${MAX_EVENTS} shown`, ". Times are UTC.");
        if (received < pauseAt) return;
        stop("plain", "Paused");
        const uneven = type.partition_count > 1 && " Partitions are read independently, so some may not have had their turn.";
        fill(problem, notice("info", "Paused, so that these stay in view", "Resume to read on.", uneven));
      },
    };
    follow(type, place, listener, AbortSignal.any([context.signal, reading.signal])).catch(refuse);
  };

  /** @param {unknown} error */
  const refuse = (error) => {
    stop("bad", "Stopped");
    toggle.hidden = true;
    fill(problem, failure(error, start));
  };

  const start = () => {
    const wanted = from.value.trim().replace(/^now$/, "");
    const moment = wanted === "begin" ? wanted : parseTime(wanted);
    received = 0;
    list.clear();
    for (const part of [tally, filterProblem]) fill(part);
    if (wanted && !moment) return refuse(`“${wanted}” is not a time. Write 10m, 2026-01-15 09:00 or begin.`);
    place = { filter: filter.value.trim(), from: moment };
    // As a fixed time, so that a link shows the same events later.
    context.setQuery({ filter: place.filter, from: moment });
    nothing.hidden = true;
    toggle.hidden = false;
    resume();
  };

  start();
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    start();
  };
  const controls = h(
    "form",
    { class: "tail-controls", onsubmit },
    field("Filter", filter, "A CEL expression over event."),
    field("From", from, "10m, 2026-01-15 09:00 (UTC) or begin."),
    h("button", { class: "primary" }, "Apply"),
  );
  return [card(null, controls), card(null, h("div", { class: "row" }, state, tally, toggle), problem, filterProblem, nothing, list.element)];
}
