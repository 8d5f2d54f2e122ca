// Adds partitions to an event type, or deletes it.

import { call, get, path, request, warningsOf } from "../lib/api.js";
import { forgetEventTypes } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { textInput } from "../lib/form.js";
import { action, actionForm, card, confirmed, field, notice, tell } from "../lib/ui.js";

/** @typedef {import("../lib/catalog.js").EventType} EventType */

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {EventType} type
 * @param {import("../lib/api.js").Permissions} permissions
 * @returns {import("../lib/dom.js").Child}
 */
export function manage({ signal }, type, { refused }) {
  /** @type {(reason: string | undefined) => HTMLElement | false} */
  const why = (reason) => reason !== undefined && h("p", { class: "muted" }, reason);
  const follows = type.source && `It follows the topic ${type.source.topic}. Add partitions in Kafka.`;
  return [card("Partitions", why(follows ?? refused.repartition) || repartition(type)), card("Delete this event type", why(refused.delete) || deletion(type, signal))];
}

/** @type {(type: EventType) => import("../lib/dom.js").Child} */
function repartition(type) {
  const report = h("div", { class: "stack report" });
  const wanted = h("input", { type: "number", min: type.partition_count, value: type.partition_count });
  const button = action("Add partitions…", report, async () => {
    fill(report);
    const { partition_count: present } = await get(path`/event-types/${type.name}`);
    const partition_count = Number(wanted.value);
    if (!Number.isInteger(partition_count) || partition_count <= present) throw new Error(`It has ${count(present, "partition")}. Give a greater whole number: partitions cannot be taken away.`);
    const keys = type.partition_strategy === "hash" && " Keys move to other partitions, so for a while a key's new events may be read before its old ones.";
    if (!(await confirmed(`Go from ${present} to ${partition_count} partitions?`, h("p", {}, "This cannot be undone. Its subscriptions' streams end, and must reconnect.", keys), "Add partitions"))) return;
    tell(report, notice("info", "Adding partitions…", "Open streams end first, which may take a minute."));
    const response = await request("PUT", path`/event-types/${type.name}/partition-count`, { body: { partition_count } });
    forgetEventTypes();
    tell(report, notice("good", `It has ${count(partition_count, "partition")} now`), warningsOf(response).map((warning) => notice("warn", "Warning", warning)));
  });
  return [actionForm(button, h("div", { class: "fields" }, field("Number of partitions", wanted))), report];
}

/** @type {(type: EventType, signal: AbortSignal) => import("../lib/dom.js").Child} */
function deletion({ name, source }, signal) {
  const report = h("div", { class: "report" });
  const loss = source ? `Its schemas are gone for good. The topic ${source.topic} stays.` : "All its events and schemas are gone for good.";
  const button = action("Delete…", report, async () => {
    fill(report);
    const { total } = await get("/subscriptions", { query: { event_type: name, sort: "newest", limit: 1 }, signal }).catch(() => ({ total: 0 }));
    const link = h("a", { href: path`#/subscriptions?type=${name}` }, count(total, "subscription"));
    const readers = total > 0 && notice("warn", "It is in use", "It has ", link, ". Unless the bus is set to delete them too, delete them first.");
    const typed = textInput();
    const send = async () => {
      if (typed.value.trim() !== name) throw new Error("That is not its name.");
      await call("DELETE", path`/event-types/${name}`);
      return true;
    };
    if (!(await confirmed(`Delete ${name}?`, [readers, h("p", {}, loss), field("Type its name to confirm", typed)], "Delete", send))) return;
    forgetEventTypes();
    if (!signal.aborted) location.hash = "#/types";
  });
  return [h("p", { class: "muted" }, loss), h("div", {}, button), report];
}
