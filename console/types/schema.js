// The versions of a schema: one by itself, or two side by side.

import { get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, time } from "../lib/format.js";
import { indented, jsonBlock } from "../lib/json.js";
import { card, deferred, field, notice } from "../lib/ui.js";
import { compareLines } from "./diff.js";

/** @typedef {import("../lib/catalog.js").EventType["schema"]} Version */

const PAGE_SIZE = 1000;
/** Unchanged lines that are shown around a change. */
const CONTEXT_LINES = 12;
const MAX_ROWS = 3000;

/**
 * @param {string} name
 * @param {AbortSignal} signal
 * @returns {Promise<Version[]>} The newest first.
 */
export async function versionsOf(name, signal) {
  const all = [];
  for (;;) {
    const page = await get(path`/event-types/${name}/schemas`, { query: { offset: all.length, limit: PAGE_SIZE }, signal });
    all.push(...page.items);
    if (page.items.length < PAGE_SIZE) return all;
  }
}

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {import("../lib/catalog.js").EventType} type
 * @returns {import("../lib/dom.js").Child}
 */
export function schema(context, type) {
  return deferred(async () => {
    const versions = await versionsOf(type.name, context.signal);
    const find = (/** @type {string | null} */ wanted) => versions.find(({ version }) => version === wanted);
    const options = (/** @type {string} */ parameter) =>
      versions.map(({ version, created_at }) =>
        h("option", { value: version, selected: version === context.query.get(parameter) }, `${version}, of ${time(created_at)}`),
      );
    const chosen = h("select", {}, options("version"));
    const base = h("select", {}, h("option", { value: "" }, "Nothing"), options("compare"));
    const body = h("div", { class: "stack" });
    const show = () => {
      const [after = versions[0], before] = [find(chosen.value), find(base.value)];
      const about = `${after.type === "avro_schema" ? "Avro" : "JSON Schema"}. ${count(versions.length, "version")} in all.`;
      fill(body, before ? sideBySide(before, after) : [h("p", { class: "muted" }, about), jsonBlock(after.schema)]);
    };
    const onchange = () => {
      context.setQuery({ version: chosen.value, compare: base.value });
      show();
    };
    show();
    const unknown = ["version", "compare"].map((name) => context.query.get(name)).filter((wanted) => wanted && !find(wanted));
    return [
      unknown.map((wanted) => notice("warn", `There is no version ${wanted}.`)),
      card(null, h("div", { class: "row", onchange }, versions.length > 1 && field("Compare with", base), field("Version", chosen)), body),
    ];
  });
}

/**
 * @param {Pick<Version, "version" | "schema">} before
 * @param {Pick<Version, "version" | "schema">} after
 */
export function sideBySide(before, after) {
  const rows = compareLines(indented(before.schema), indented(after.schema));
  const changed = rows.filter((row) => row.changed);
  if (changed.length === 0) return h("p", { class: "muted" }, "The two differ in layout at most.");

  /** @type {(line: import("./diff.js").Line | undefined, mark: "del" | "ins" | false) => HTMLElement[]} */
  const cells = (line, mark) => {
    const kind = line ? mark : "absent";
    return [h("td", { class: "line-number" }, line?.number), h("td", { class: kind }, line && (mark ? h(mark, {}, line.text) : line.text))];
  };
  const isShown = rows.map((_, at) => rows.slice(Math.max(at - CONTEXT_LINES, 0), at + CONTEXT_LINES + 1).some((row) => row.changed));
  // Of a run of lines that are left out, the first stands for all.
  const kept = [...rows.keys()].filter((at) => isShown[at] || at === 0 || isShown[at - 1]);
  const lines = kept.slice(0, MAX_ROWS).map((at, index) => {
    const { left, right, changed } = rows[at];
    if (isShown[at]) return h("tr", {}, cells(left, changed && "del"), cells(right, changed && "ins"));
    return h("tr", {}, h("td", { colspan: 4, class: "skipped" }, count((kept[index + 1] ?? rows.length) - at, "unchanged line")));
  });
  const [removed, added] = [changed.filter((row) => row.left).length, changed.filter((row) => row.right).length];
  return [
    h("p", { class: "muted", role: "status" }, `${count(removed, "line")} removed, ${count(added, "line")} added.`),
    h(
      "table",
      { class: "diff mono", "aria-label": "Changes to the schema" },
      h("colgroup", {}, [0, 1].map(() => [h("col", { class: "line-number" }), h("col")])),
      h("thead", {}, h("tr", {}, [before, after].map(({ version }) => h("th", { colspan: 2, scope: "colgroup" }, version)))),
      h("tbody", {}, lines),
    ),
    kept.length > MAX_ROWS && notice("warn", `Only the first ${count(MAX_ROWS, "line")} are shown.`),
  ];
}
