// Moves a subscription's cursors, after saying what that replays or skips.

import { call } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number, parseTime, time } from "../lib/format.js";
import { action, card, confirmed, field, notice, table } from "../lib/ui.js";
import { modeOf, nameOf, routeOf, total } from "./observe.js";
import { planRewind } from "./plan.js";

/** @typedef {import("./plan.js").Move} Move */

const TARGETS = { time: "A time", begin: "The beginning: replay all that is retained", end: "The end: skip all that is waiting" };
const MAX_ROWS = 100;

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {import("./detail.js").Watched} watched
 * @returns {import("../lib/dom.js").Child}
 */
export default function rewind(context, { subscription, refresh }) {
  const report = h("div", { class: "subs-slot" });
  const moment = h("input", { value: context.query.get("time"), autocomplete: "off" });
  moment.addEventListener("input", () => context.setQuery({ time: moment.value }));
  const momentField = field("Time", moment, "Such as 2026-01-15 09:00, in UTC unless it has a zone; or an age, such as 10m, 2h or 1d.");
  const chosen = () => Object.keys(TARGETS).find((name) => name === context.query.get("to")) ?? "time";
  const choices = Object.entries(TARGETS).map(([to, label]) => {
    const onchange = () => {
      context.setQuery({ to });
      momentField.hidden = to !== "time";
    };
    return h("label", {}, h("input", { type: "radio", name: "to", checked: to === chosen(), onchange }), label);
  });
  momentField.hidden = chosen() !== "time";

  async function review() {
    fill(report);
    const target = chosen() === "time" ? parseTime(moment.value) : chosen().toUpperCase();
    if (!target) return fill(report, notice("bad", "That is not a time", "Write one such as 2026-01-15 09:00, or an age such as 10m."));
    const moves = await planRewind(subscription, target, context.signal);
    const where = { BEGIN: "the beginning", END: "the end" }[target] ?? time(target);
    if (!(await confirmed(`Move the cursors to ${where}?`, consequences(subscription, moves), "Move the cursors"))) return;
    fill(report, notice("info", "Moving the cursors…", "Open streams end first, which may take a minute."));
    await call("PATCH", `${routeOf(subscription)}/cursors`, { body: { items: moves.map((move) => move.cursor) } });
    await refresh();
    fill(report, notice("good", `The cursors were moved to ${where}`));
  }

  const button = action("Count the events…", report, review, "primary");
  button.type = "submit";
  const form = h(
    "form",
    { class: "stack subs-rewind", onsubmit: (event) => event.preventDefault() },
    h("fieldset", {}, h("legend", {}, "Move every partition's cursor to"), choices),
    momentField,
    h("div", { class: "row" }, button, h("span", { class: "muted" }, "Nothing moves until you confirm.")),
  );
  return card("Rewind", form, report);
}

/** @type {(subscription: import("./observe.js").Subscription, moves: Move[]) => import("../lib/dom.js").Child} */
function consequences(subscription, moves) {
  const [replayed, skipped] = [total(moves, (move) => move.replayed), total(moves, (move) => move.skipped)];
  const effects = [replayed > 0 && `replay ${count(replayed, "event")}`, skipped > 0 && `skip ${count(skipped, "event")}`].filter(Boolean);
  const largest = new Set([...moves].sort((a, b) => b.replayed + b.skipped - a.replayed - a.skipped).slice(0, MAX_ROWS));
  const rows = moves
    .filter((move) => largest.has(move))
    .map((move) => [nameOf(subscription, move.cursor).replace(/^partition /, ""), number(move.replayed), number(move.skipped)]);
  const notes = [
    moves.length > MAX_ROWS && `The table has the ${MAX_ROWS} largest of ${number(moves.length)} partitions.`,
    modeOf(subscription) === "stream" ? "Open streams end, and must reconnect." : "Open events are dropped, and events after the cursors come again even if accepted.",
    "The cursors go exactly where they were counted. The counts are of offsets as of now, so a filter, compaction or a running consumer can change them.",
  ];
  return [
    h("p", { class: "subs-total" }, effects.length ? `This will ${effects.join(" and ")}.` : "This will replay and skip nothing."),
    h("div", { class: "subs-moves" }, table("Events for each partition", ["Partition", ["Replayed", "number"], ["Skipped", "number"]], rows)),
    h("small", { class: "muted" }, notes.filter(Boolean).join(" ")),
  ];
}
