// Shows what a rewind would do, keeps that current, and asks.

import { fill, h, redraw } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { live } from "../lib/live.js";
import { confirmed, notice, table } from "../lib/ui.js";
import { modeOf, nameOf } from "./observe.js";

/**
 * @typedef {import("./observe.js").Subscription} Subscription
 * @typedef {{ replayed: number, skipped: number }} Counts
 * @typedef {Counts & { exact: boolean, items: (Counts & { cursor: import("./observe.js").Cursor })[] }} Plan
 */

const MAX_ROWS = 100;
const RECOUNT_MS = 2000;
/** A count that has moved by more than this share must be agreed to again. */
const TOLERANCE = 0.1;

/**
 * @param {string} question
 * @param {import("../lib/dom.js").Child} note
 * @param {Subscription} subscription
 * @param {Plan} first
 * @param {(signal: AbortSignal) => Promise<Plan>} recount
 * @param {AbortSignal} signal
 * @returns {Promise<Plan | null>} Null unless the user agrees.
 */
export async function agreedPlan(question, note, subscription, first, recount, signal) {
  let [plan, wasAskedAgain] = [first, false];
  const [body, change] = [h("div", { class: "stack fades" }, consequences(subscription, first)), h("div", { class: "subs-slot" })];
  const closed = new AbortController();
  const { warning, refresh } = live(RECOUNT_MS, AbortSignal.any([signal, closed.signal]), async (until) => {
    plan = await recount(until);
    redraw(body, consequences(subscription, plan));
  });
  refresh();
  const mayAgree = async () => {
    const seen = plan;
    if (!(await refresh())) return false;
    /** @type {(name: keyof Counts) => boolean} */
    const hasMoved = (name) => Math.abs(plan[name] - seen[name]) > seen[name] * TOLERANCE;
    // Only once, or a busy consumer could never be rewound.
    if (wasAskedAgain || !(hasMoved("replayed") || hasMoved("skipped"))) return true;
    wasAskedAgain = true;
    fill(change, notice("warn", "The count has changed", "Nothing has moved. Confirm again if the new count is right."));
    return false;
  };
  const isAgreed = await confirmed(question, [warning, change, body, note], "Move the cursors", mayAgree);
  closed.abort();
  return isAgreed ? plan : null;
}

/** @type {(plan: Plan) => string} */
export function effect({ replayed, skipped, exact }) {
  /** @type {(verb: string, amount: number) => string | false} */
  const part = (verb, amount) => amount > 0 && `${verb} ${exact ? "" : "at most "}${count(amount, "event")}`;
  return [part("replay", replayed), part("skip", skipped)].filter(Boolean).join(" and ") || "replay and skip nothing";
}

/** @type {(subscription: Subscription, plan: Plan) => import("../lib/dom.js").Child} */
function consequences(subscription, plan) {
  const moves = plan.items;
  const largest = new Set([...moves].sort((a, b) => b.replayed + b.skipped - a.replayed - a.skipped).slice(0, MAX_ROWS));
  const rows = moves
    .filter((move) => largest.has(move))
    .map((move) => [nameOf(subscription, move.cursor).replace(/^partition /, ""), number(move.replayed), number(move.skipped)]);
  const notes = [
    moves.length > MAX_ROWS && `The table has the ${MAX_ROWS} largest of ${number(moves.length)} partitions.`,
    !plan.exact && "These are offsets, so events that the subscription does not get count too.",
    modeOf(subscription) === "stream" ? "Open streams end, and must reconnect." : "Leases end, and open events after the new cursors start again.",
    "The count follows running consumers.",
  ];
  return [
    h("p", { class: "subs-total", role: "status" }, `This will ${effect(plan)}.`),
    h("div", { class: "subs-moves" }, table("Events for each partition", ["Partition", ["Replayed", "number"], ["Skipped", "number"]], rows)),
    h("small", { class: "muted" }, notes.filter(Boolean).join(" ")),
  ];
}
