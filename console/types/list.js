// All event types, with a search.

import { path } from "../lib/api.js";
import { eventTypes, forgetEventTypes, isBusOwn } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { count, number, time } from "../lib/format.js";
import { card, empty, field, heading, paged, table } from "../lib/ui.js";
import { firstSteps } from "./first-steps.js";

/** @typedef {import("../lib/catalog.js").EventType} EventType */

const PAGE_SIZE = 50;

/** @param {import("../lib/ui.js").Context} context */
export default async function (context) {
  const all = await eventTypes();
  const own = all.filter((type) => isBusOwn(type.name));
  const create = h("a", { class: "button primary", href: "#/new-type" }, "New event type");
  if (own.length === all.length) {
    // So that the first type shows as soon as it exists.
    forgetEventTypes();
    const steps = await firstSteps(context);
    return [heading("Event types", "There are none yet.", create), steps, own.length > 0 && card("The bus's own", typeTable(own))];
  }

  const searchable = [...all.filter((type) => !isBusOwn(type.name)), ...own].map((type) => ({
    type,
    text: `${type.name} ${type.owning_application}`.toLowerCase(),
  }));
  const [results, total] = [h("div"), h("span", { role: "status" })];
  const search = h("input", { type: "search", value: context.query.get("q"), spellcheck: "false", autocapitalize: "off" });
  const show = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = searchable.filter(({ text }) => words.every((word) => text.includes(word))).map(({ type }) => type);
    fill(total, found.length < all.length && `${number(found.length)} of `, count(all.length, "event type"));
    fill(results, found.length ? paged(context, found, PAGE_SIZE, typeTable) : empty(`No name or owner has “${search.value}”.`));
  };
  search.addEventListener("input", () => {
    context.setQuery({ q: search.value, page: null });
    show();
  });
  show();
  return [heading("Event types", total, create), card(null, field("Search by name or owner", search), results)];
}

/** @param {EventType[]} types */
function typeTable(types) {
  return table(
    "Event types",
    [["Name", "type-name"], "Owner", ["Category", "optional"], ["Schema", "optional"], ["Partitions", "number optional"], ["Changed", "number optional"]],
    types.map((type) => [
      h("a", { href: path`#/types/${type.name}` }, type.name),
      type.owning_application,
      h("span", { class: "unbroken" }, type.category),
      h("span", { class: "unbroken" }, type.schema.version, type.schema.type === "avro_schema" && " (Avro)"),
      type.partition_count,
      h("span", { class: "muted" }, time(type.updated_at)),
    ]),
  );
}
