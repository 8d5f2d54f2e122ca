// Publishes test events, and shows each error at its place.

import { ApiError, get, path, request } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { draft } from "../lib/drafts.js";
import { uuid } from "../lib/ids.js";
import { indented } from "../lib/json.js";
import { action, card, confirmed, deferred, field, notice, tell } from "../lib/ui.js";
import { locate } from "./locate.js";
import { sampleEvent } from "./sample.js";
import { versionsOf } from "./schema.js";

/** @typedef {{ publishing_status: string, step: string, detail: string }} Item */

/** So many texts are known again. */
const MAX_SENT = 20;
const MAX_ERRORS = 50;
const EXCERPT_LENGTH = 80;

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {import("../lib/catalog.js").EventType} type
 * @param {import("../lib/api.js").Permissions} permissions
 * @returns {import("../lib/dom.js").Child}
 */
export function publish(context, type, { allowed }) {
  return deferred(async () => {
    // After a change to Avro, JSON is checked against the last JSON Schema.
    const versions = type.schema.type === "json_schema" ? [type.schema] : await versionsOf(type.name, context.signal);
    const schema = versions.find((version) => version.type === "json_schema") ?? type.schema;
    const isAvro = schema.type === "avro_schema";
    const root = isAvro ? await jsonFormOf(type.name, context.signal) : JSON.parse(schema.schema);

    const report = h("div", { class: "stack report" });
    const editor = h("textarea", { rows: 22, spellcheck: "false", autocapitalize: "off" });
    const [typed, sent] = [draft(`event ${type.name}`), draft(`sent ${type.name}`)];
    const sample = () => JSON.stringify(sampleEvent(type, root, isAvro), null, 2);
    /** @type {() => { body: string, key: string }[]} The latest first. */
    const allSent = () => sent.load() ?? [];
    const sentLike = (/** @type {string} */ text) => allSent().find(({ body }) => indented(body) === indented(text));
    const refill = async () => {
      const isUnsent = typed.load()?.trim() && !sentLike(editor.value);
      if (isUnsent && !(await confirmed("Replace the event?", h("p", {}, "What you have typed has not been published."), "Replace"))) return;
      editor.value = sample();
      typed.save(null);
      fill(report);
    };
    /** @type {(isDryRun: boolean, isCopy?: boolean) => Promise<void>} */
    const send = async (isDryRun, isCopy = false) => {
      const text = editor.value;
      fill(report);
      if (/^[\s[\],]*$/.test(text)) throw new Error("There is no event to send.");
      // The same events go with the same key and bytes, so the server stores them once however often they are sent.
      const { body, key } = (!isDryRun && !isCopy && sentLike(text)) || { body: text, key: uuid() };
      const others = allSent().filter((one) => one.key !== key);
      if (!isDryRun) sent.save([{ body, key }, ...others].slice(0, MAX_SENT));
      typed.save(text);
      /** @type {Record<string, string>} */
      const headers = isDryRun ? {} : { "idempotency-key": key };
      try {
        const response = await request("POST", path`/event-types/${type.name}/events`, { body, headers, query: { dry_run: isDryRun || null } });
        if (response.status === 207) return tell(report, refusal(editor, text, await response.json()));
        tell(report, isDryRun ? notice("good", "Valid", "Nothing was published.") : published(response.headers.has("idempotent-replayed")));
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        // A refused text is still to be mended, and not one to be sent again.
        if (!isDryRun && [400, 422].includes(error.status)) sent.save(others);
        if (Array.isArray(error.body)) return tell(report, refusal(editor, text, error.body));
        if (isDryRun || (error.status > 0 && error.status < 500)) throw error;
        tell(report, notice("bad", "It may have been published", `${error.status ? error.message : "No reply came."} Publish again to be sure: the same event is stored only once.`));
      }
    };
    /** @type {(wasBefore: boolean) => HTMLElement} */
    const published = (wasBefore) => {
      const link = allowed.includes("read") && h("a", { href: path`#/types/${type.name}/tail` }, "See it in the tail");
      if (!wasBefore) return notice("good", "Published", link);
      const again = action("Store a second copy", report, () => send(false, true));
      return notice("good", "Already published", h("p", {}, "It was not stored again. ", link), again);
    };
    editor.value = typed.load() ?? sample();
    editor.addEventListener("input", () => {
      typed.save(editor.value);
      // A verdict on other text would mislead, but errors are needed while they are mended.
      report.querySelector(".good")?.remove();
    });
    const buttons = h(
      "div",
      { class: "row" },
      action("Check", report, () => send(true)),
      action("Publish", report, () => send(false), "primary"),
      h("button", { type: "button", onclick: refill }, "New sample"),
    );
    const hint = `One event or an array, sent as typed and checked against schema ${schema.version}. Consumers get what you publish.`;
    return card(null, h("div", { class: "beside" }, h("div", { class: "stack" }, field("Event", editor, hint), buttons), report));
  });
}

/**
 * The JSON Schema of an Avro type's own fields.
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function jsonFormOf(name, signal) {
  const schema = await get(path`/event-types/${name}/delivered-schema`, { query: { logical_types: true }, signal });
  delete schema.properties.metadata;
  return { ...schema, required: [] };
}

/**
 * @param {HTMLTextAreaElement} editor
 * @param {string} body
 * @param {Item[]} items One for each event.
 */
function refusal(editor, body, items) {
  const errors = items.flatMap(({ publishing_status, detail }, index) =>
    publishing_status === "failed" ? detail.split("\n").map((line) => ({ index, line })) : [],
  );
  const shown = errors.slice(0, MAX_ERRORS).map(({ index, line }) => {
    const [, pointer = "#", message = line] = /^(#.*?): (.*)$/s.exec(line) ?? [];
    const { start, text } = locate(body, index, pointer);
    const above = body.slice(0, start).split("\n");
    const select = () => {
      editor.focus();
      editor.setSelectionRange(start, start + text.length);
      editor.scrollTop = (editor.scrollHeight * (above.length - 3)) / body.split("\n").length;
    };
    const lead = (above.at(-1) ?? "").trimStart().slice(-EXCERPT_LENGTH);
    return h(
      "li",
      {},
      h("div", { class: "row spread" }, h("code", {}, items.length > 1 && `Event ${index + 1}: `, pointer), h("button", { type: "button", onclick: select }, `Line ${above.length}`)),
      h("p", {}, message),
      h("pre", {}, lead, h("mark", {}, text.split("\n")[0].slice(0, EXCERPT_LENGTH))),
    );
  });
  // Only a refusal by the checks is sure to have stored nothing.
  const mayBeStored = items.some((item) => item.publishing_status === "submitted" || item.step === "publishing");
  return [
    notice("bad", mayBeStored ? "The log failed" : "Refused", mayBeStored ? "Some events may be stored. Publish again: those are not stored twice." : "Nothing was published."),
    h("ol", { class: "errors", "aria-label": "Errors" }, shown),
    errors.length > MAX_ERRORS && h("p", { class: "muted" }, `And ${errors.length - MAX_ERRORS} more.`),
  ];
}
