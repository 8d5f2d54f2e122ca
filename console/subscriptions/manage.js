// Changes a subscription's rights, or deletes it.

import { call, get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { boundForm } from "../lib/form.js";
import { conflictNotice, draftNotice, rightsFields } from "../lib/form-parts.js";
import { action, actionForm, card, confirmed, notice, tell } from "../lib/ui.js";
import { routeOf } from "./observe.js";

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {import("./detail.js").Watched} watched
 * @returns {import("../lib/dom.js").Child}
 */
export default function manage({ signal, reload }, { subscription, onSample }) {
  const route = routeOf(subscription);
  const [saving, deleting] = [h("div", { class: "stack report" }), h("div", { class: "report" })];
  const form = boundForm(route, subscription);
  const save = async () => {
    const stored = await get(route, { signal });
    const conflicts = form.catchUp(stored);
    if (conflicts.length) return tell(saving, conflictNotice(conflicts, () => fill(saving)));
    const body = form.appliedTo(stored);
    await call("PUT", route, { body });
    for (const { keep, theirs } of form.catchUp(body)) keep(theirs);
    form.dropDraft();
    tell(saving, notice("good", "The rights are saved"));
  };
  const rights = actionForm(action("Save the rights", saving, save, "primary"), [draftNotice(form, reload), rightsFields(form, ["admins", "readers"])]);
  rights.addEventListener("input", () => {
    form.saveDraft();
    fill(saving);
  });

  /** @type {import("./health.js").Health | undefined} */
  let health;
  onSample((report) => (health = report.health));
  const remove = action("Delete…", deleting, async () => {
    const held = [health?.unconsumed_events && count(health.unconsumed_events, "unconsumed event"), health?.dead_letters && count(health.dead_letters, "dead letter")].filter(Boolean);
    const text = `Its consumers stop, and its cursors and dead letters are gone for good.${held.length ? ` It has ${held.join(" and ")}.` : ""}`;
    if (!(await confirmed(`Delete ${subscription.owning_application} / ${subscription.consumer_group}?`, h("p", {}, text), "Delete"))) return;
    await call("DELETE", route);
    form.dropDraft();
    if (!signal.aborted) location.hash = "#/subscriptions";
  });
  const about = h("p", { class: "muted" }, "The events stay in their event types.");
  return [card(null, rights, saving), card("Delete this subscription", about, h("div", {}, remove), deleting)];
}
