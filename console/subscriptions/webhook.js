// Where a webhook posts, how that last failed, and its pause and resume.

import { call } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number, time } from "../lib/format.js";
import { action, badge, card, facts } from "../lib/ui.js";
import { failingPartition } from "./diagnosis.js";
import { nameOf, routeOf } from "./observe.js";
import { redraw } from "./parts.js";

/**
 * @param {import("./detail.js").Watched} watched
 * @returns {HTMLElement}
 */
export function webhookCard({ subscription, onSample, refresh }) {
  const [details, report] = [h("div", { class: "stack subs-facts" }), h("div", { class: "subs-slot" })];
  let isPaused = false;
  // One button, so that the focus stays on it.
  const toggle = action("Pause", report, async () => {
    fill(report);
    await call("POST", `${routeOf(subscription)}/webhook/${isPaused ? "resume" : "pause"}`);
    await refresh();
  });
  onSample(({ now }) => {
    const { paused, principal, last_failure: last } = now.delivery ?? {};
    isPaused = Boolean(paused);
    redraw(toggle, isPaused ? "Resume" : "Pause");
    toggle.classList.toggle("primary", isPaused);
    const most = subscription.delivery?.max_attempts;
    redraw(
      details,
      h("p", {}, "Posts to ", h("code", {}, subscription.delivery?.url), principal && `, with the rights of ${principal}`),
      last
        ? facts([
            ["Last failure", [last.cause, " ", !failingPartition(now) && badge("plain", "no longer retried")]],
            ["At", time(last.at)],
            ["Attempt", `${number(last.attempt)}${most ? ` of ${number(most)}` : ""}`],
            ["Event", [`${nameOf(subscription, last.cursor)}, `, h("code", {}, last.cursor.offset)]],
          ])
        : h("p", { class: "muted" }, "No request has failed."),
    );
  });
  return card(null, h("div", { class: "row spread" }, h("h2", {}, "Webhook"), toggle), report, details);
}
