// Creates or changes an event type. Saving is offered only by a dry run's verdict.

import { call, get, path } from "../lib/api.js";
import { forgetEventTypes } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { action, card, failure, heading, loading, notice } from "../lib/ui.js";
import { BLANK, typeForm } from "./form.js";
import { sideBySide } from "./schema.js";

/** @typedef {import("../lib/catalog.js").EventType} EventType */
/** @typedef {import("../lib/ui.js").Context} Context */

/** @param {Context} context */
export default async function (context) {
  return [heading("New event type", "A named, partitioned stream with a schema."), editor(context, null)];
}

/**
 * @param {Context} context
 * @param {EventType | null} type
 * @returns {import("../lib/dom.js").Child}
 */
export function editor({ signal }, type) {
  const [method, route] = type ? ["PUT", path`/event-types/${type.name}`] : ["POST", "/event-types"];
  const { fields, appliedTo } = typeForm(type ?? BLANK, !type);
  const report = h("div", { class: "stack report" });
  // Read anew each time, so that what others have changed meanwhile is not undone.
  const stored = async () => (type ? get(route, { signal }) : BLANK);
  let edits = 0;

  const verdict = async () => {
    const before = await stored();
    const body = appliedTo(before);
    /** @type {{ event_type: EventType, warnings: string[] }} */
    const { event_type: after, warnings } = await call(method, route, { body, query: { dry_run: true }, signal });
    const save = async () => {
      if ((await stored()).updated_at !== before.updated_at) throw new Error("Someone has changed this event type since the check. Check again.");
      await call(method, route, { body });
      forgetEventTypes();
      if (!signal.aborted) location.hash = path`#/types/${after.name}`;
    };
    const [old, { version }] = [before.schema.version, after.schema];
    const outcome = !type ? `starts at version ${version}` : old === version ? `stays at version ${old}` : `goes from version ${old} to ${version}`;
    return [
      notice("good", "The check passed", `The schema ${outcome}. Nothing is saved yet.`),
      warnings.map((warning) => notice("warn", "Warning", warning)),
      type && old !== version && sideBySide(before.schema, after.schema),
      h("div", {}, action(type ? "Save" : "Create", report, save, "primary")),
    ];
  };

  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    const asked = ++edits;
    fill(report, loading());
    const content = await verdict().catch((error) => failure(error));
    if (asked !== edits) return;
    fill(report, content);
    report.scrollIntoView({ block: "nearest" });
  };
  const oninput = () => {
    edits += 1;
    // A refusal stays while it is mended.
    if (!report.querySelector(".bad")) fill(report);
  };
  const hint = type ? "Settings that are not shown here are kept." : "You see the verdict before anything is created.";
  const buttons = h("div", { class: "row" }, h("button", { class: "primary" }, "Check"), h("span", { class: "muted" }, hint));
  return card(null, h("form", { class: "stack", onsubmit, oninput }, fields, buttons), report);
}
