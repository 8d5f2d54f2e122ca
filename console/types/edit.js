// Creates or changes an event type. Saving is offered only by a dry run's verdict.

import { ApiError, call, path, request } from "../lib/api.js";
import { forgetEventTypes } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { conflictNotice, draftNotice } from "../lib/form-parts.js";
import { action, card, failure, heading, loading, notice, tell } from "../lib/ui.js";
import { BLANK, typeForm } from "./form.js";
import { evidence } from "./impact.js";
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
export function editor({ signal, reload }, type) {
  const [method, route] = type ? ["PUT", path`/event-types/${type.name}`] : ["POST", "/event-types"];
  const form = typeForm(type ?? BLANK, !type);
  const report = h("div", { class: "stack report" });
  let edits = 0;

  /** @type {() => Promise<{ before: any, headers: Record<string, string> }>} */
  const stored = async () => {
    const response = type && (await request("GET", route, { signal }));
    const tag = response?.headers.get("etag");
    return { before: (await response?.json()) ?? BLANK, headers: Object.fromEntries(tag ? [["if-match", tag]] : []) };
  };

  /** @type {(conflict: import("../lib/form.js").Conflict) => import("../lib/dom.js").Child} */
  const compare = ({ label, theirs, mine }) => label === "Schema" && sideBySide({ version: "Theirs", schema: theirs }, { version: "Yours", schema: mine });

  const verdict = async () => {
    const { before, headers } = await stored();
    const conflicts = form.catchUp(before);
    if (conflicts.length) return conflictNotice(conflicts, check, compare);
    const body = form.appliedTo(before);
    /** @type {{ event_type: EventType, warnings: string[], impact?: import("./impact.js").Impact }} */
    const { event_type: after, warnings, impact } = await call(method, route, { body, headers, query: { dry_run: true }, signal });
    const save = async () => {
      await call(method, route, { body, headers }).catch((error) => {
        throw error.status === 412 ? new Error("Someone has changed this event type since the check. Nothing is saved. Check again.") : error;
      });
      form.dropDraft();
      forgetEventTypes();
      if (!signal.aborted) location.hash = path`#/types/${after.name}`;
    };
    const [old, { version }] = [before.schema.version, after.schema];
    const outcome = !type ? `starts at version ${version}` : old === version ? `stays at version ${old}` : `goes from version ${old} to ${version}`;
    // The first warnings repeat the impact.
    const repeated = impact ? Math.sign(impact.events_refused) + impact.broken_filters.length : 0;
    return [
      notice(repeated ? "warn" : "good", repeated ? "The change is allowed, but has an impact" : "The check passed", `The schema ${outcome}. Nothing is saved yet.`),
      warnings.slice(repeated).map((warning) => notice("warn", "Warning", warning)),
      evidence({ impact }),
      type && old !== version && sideBySide(before.schema, after.schema),
      h("div", {}, action(type ? "Save" : "Create", report, save, "primary")),
    ];
  };

  /** @returns {Promise<void>} */
  async function check() {
    const asked = ++edits;
    fill(report, loading());
    const content = await verdict().catch((error) => [failure(error), error instanceof ApiError && evidence(error.body ?? {})]);
    if (asked === edits) tell(report, content);
  }
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    check();
  };
  const oninput = () => {
    edits += 1;
    form.saveDraft();
    // A refusal stays while it is mended, but no choice that was offered for other text.
    if (!report.querySelector(".bad") || report.querySelector("button")) fill(report);
  };
  const hint = type ? "Settings that are not shown here are kept." : "You see the verdict before anything is created.";
  const buttons = h("div", { class: "row" }, h("button", { class: "primary" }, "Check"), h("span", { class: "muted" }, hint));
  return card(null, draftNotice(form, reload), h("form", { class: "stack", onsubmit, oninput, onchange: form.saveDraft }, form.fields, buttons), report);
}
