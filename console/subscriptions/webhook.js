// Where a webhook posts, its last attempts, and its pause, resume and take-over.

import { call, get } from "../lib/api.js";
import { fill, h, redraw } from "../lib/dom.js";
import { number, time } from "../lib/format.js";
import { action, badge, card, confirmed, table } from "../lib/ui.js";
import { nameOf, routeOf } from "./observe.js";

const MAX_ATTEMPTS = 5;

/** @typedef {{ at: string, accepted: boolean, status?: number, duration_ms: number, cause?: string, cursor?: import("./observe.js").Cursor, attempt: number }} Attempt */

/**
 * @param {import("./detail.js").Watched} watched
 * @returns {{ element: HTMLElement, show: (now: import("./observe.js").Observation, signal: AbortSignal) => Promise<void> }}
 */
export function webhookCard({ subscription, may, refresh }) {
  const route = `${routeOf(subscription)}/webhook`;
  const [about, attempts, report] = [h("p"), h("div", { class: "subs-slot fades" }), h("div", { class: "subs-slot" })];
  let isPaused = false;
  /** @type {(verb: string, query?: Record<string, boolean>) => Promise<void>} */
  const send = async (verb, query) => {
    fill(report);
    await call("POST", `${route}/${verb}`, { query });
    await refresh();
  };
  // One button, so that the focus stays on it.
  const toggle = action("Pause", report, () => send(isPaused ? "resume" : "pause"));
  const takeOver = action("Take over…", report, async () => {
    const text = `From now on it reads with your rights, and posts what you may read to ${subscription.delivery?.url}. If it is paused, it resumes.`;
    if (await confirmed("Take over this webhook?", h("p", {}, text), "Take over")) await send("resume", { take_over: true });
  });
  toggle.hidden = takeOver.hidden = true;

  /** @type {(attempt: Attempt) => import("../lib/dom.js").Child[]} */
  const row = ({ at, accepted, status, cause, duration_ms, cursor, attempt }) => [
    h("span", { class: "unbroken" }, h("span", { class: "optional" }, time(at).slice(0, 11)), time(at).slice(11, 19)),
    [badge(accepted ? "good" : "bad", status ?? "No reply"), " ", !status && cause],
    cursor ? [`${nameOf(subscription, cursor)}, `, h("code", {}, cursor.offset)] : "A test",
    `${number(attempt)} of ${number(subscription.delivery?.max_attempts ?? attempt)}`,
    `${number(duration_ms)} ms`,
  ];
  return {
    element: card(null, h("div", { class: "row spread" }, h("h2", {}, "Webhook"), h("div", { class: "row" }, takeOver, toggle)), report, about, attempts),
    async show({ delivery }, signal) {
      isPaused = Boolean(delivery?.paused);
      redraw(toggle, isPaused ? "Resume" : "Pause");
      toggle.classList.toggle("primary", isPaused);
      [toggle.hidden, takeOver.hidden] = [!may("manage"), !may("take_over")];
      redraw(about, "Posts to ", h("code", {}, subscription.delivery?.url), delivery?.principal && `, with the rights of ${delivery.principal}`);
      /** @type {{ items: Attempt[] }} */
      const { items } = await get(`${route}/attempts`, { signal });
      /** @type {Parameters<typeof table>[1]} */
      const columns = ["Sent (UTC)", "Reply", ["First event", "optional"], ["Attempt", "number"], ["Took", "number optional"]];
      redraw(attempts, items.length ? table("Last attempts", columns, items.slice(0, MAX_ATTEMPTS).map(row)) : h("p", { class: "muted" }, "No request has been made."));
    },
  };
}
