// Moves a subscription's cursors, after the server has counted what that replays or skips.

import { call } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, time } from "../lib/format.js";
import { parseTime, TIME_HINT } from "../lib/times.js";
import { action, actionForm, card, deferred, field, notice, tell } from "../lib/ui.js";
import { keyOf, modeOf, nameOf, observe, routeOf } from "./observe.js";
import { agreedPlan, effect } from "./plan.js";

const TARGETS = { time: "A time", begin: "The beginning: replay all that is retained", end: "The end: skip all that is waiting" };
/** The browser's clock may be a little behind. */
const CLOCK_MARGIN_MS = 60_000;

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {import("./detail.js").Watched} watched
 * @returns {import("../lib/dom.js").Child}
 */
export default function rewind(context, { subscription, refresh }) {
  const { query, signal } = context;
  const report = h("div", { class: "subs-slot" });
  const moment = h("input", { value: query.get("time"), autocomplete: "off" });
  moment.addEventListener("input", () => context.setQuery({ time: moment.value }));
  const momentField = field("Time", moment, TIME_HINT);
  const chosen = () => Object.keys(TARGETS).find((name) => name === query.get("to")) ?? "time";
  const choices = Object.entries(TARGETS).map(([to, label]) => {
    const onchange = () => {
      context.setQuery({ to });
      momentField.hidden = to !== "time";
    };
    return h("label", {}, h("input", { type: "radio", name: "to", checked: to === chosen(), onchange }), label);
  });
  momentField.hidden = chosen() !== "time";
  const scope = h("select", {}, h("option", { value: "" }, "All partitions"));
  scope.addEventListener("change", () => context.setQuery({ partition: scope.value }));
  const drops = h("input", { type: "checkbox" });

  const isOwn = (/** @type {import("./observe.js").Partition} */ one) => subscription.event_types.includes(one.event_type);

  async function review() {
    fill(report);
    const offset = chosen() === "time" ? parseTime(moment.value) : chosen().toUpperCase();
    if (Date.parse(offset) > Date.now() + CLOCK_MARGIN_MS) throw new Error(`${time(offset)} is still to come. A time is in UTC unless it has a zone.`);
    const { partitions } = await observe(subscription, signal);
    const letters = partitions.find((one) => !isOwn(one))?.unconsumed_events ?? 0;
    const places = partitions.filter(isOwn).filter((place) => !scope.value || keyOf(place) === scope.value);
    let items = places.map((place) => ({ event_type: place.event_type, partition: place.partition, offset }));
    /** @type {(isDryRun: boolean, until?: AbortSignal) => Promise<import("./plan.js").Plan>} */
    const reset = (isDryRun, until) =>
      call("PATCH", `${routeOf(subscription)}/cursors`, { body: { items }, query: { dry_run: isDryRun || null, drop_waiting: drops.checked || null }, signal: until });
    const first = await reset(true, signal);
    // What is published while the dialog is open must not be skipped unseen.
    if (offset === "END") items = first.items.map(({ cursor }) => cursor);

    const where = { BEGIN: "the beginning", END: "the end" }[offset] ?? time(offset);
    const what = scope.value && places[0] ? `the cursor of ${nameOf(subscription, places[0])}` : "the cursors";
    const note = letters > 0 && notice("info", `${count(letters, "replayed dead letter")} will still come`, "A rewind does not move those.");
    const plan = await agreedPlan(`Move ${what} to ${where}?`, note, subscription, first, (until) => reset(true, until), signal);
    if (!plan) return;
    tell(report, notice("info", "Moving the cursors…", "Open streams end first, which may take a minute."));
    await reset(false);
    await refresh();
    tell(report, notice("good", `Moved ${what} to ${where}`, `As last counted, that will ${effect(plan)}.`));
  }

  const form = deferred(async () => {
    const places = (await observe(subscription, signal)).partitions.filter(isOwn);
    scope.append(...places.map((place) => h("option", { value: keyOf(place), selected: keyOf(place) === query.get("partition") }, `Only ${nameOf(subscription, place)}`)));
    const fields = [
      h("fieldset", {}, h("legend", {}, "Move to"), choices),
      momentField,
      field("Partitions", scope),
      modeOf(subscription) !== "stream" && h("label", { class: "subs-choice" }, drops, "Also drop earlier events that are put off"),
    ];
    return actionForm(action("Count the events…", report, review, "primary"), fields, "Nothing moves until you confirm.");
  });
  return card("Rewind", h("div", { class: "subs-rewind" }, form), report);
}
