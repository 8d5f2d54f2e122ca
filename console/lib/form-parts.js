// What the forms for event types and for subscriptions share.

import { h } from "./dom.js";
import { notice } from "./ui.js";

/**
 * @typedef {import("./form.js").BoundForm} BoundForm
 * @typedef {import("./dom.js").Child} Child
 */

/**
 * The lists of an `authorization`.
 * @param {BoundForm} form
 * @param {string[]} roles
 * @returns {HTMLElement}
 */
export function rightsFields(form, roles) {
  const fields = roles.map((role) =>
    form.field(
      role[0].toUpperCase() + role.slice(1),
      h("textarea", { rows: 3, spellcheck: "false", autocapitalize: "off" }),
      (stored) => (stored.authorization?.[role] ?? []).map((/** @type {any} */ one) => `${one.data_type}:${one.value}`).join("\n"),
      (draft, text) => {
        const lists = { ...Object.fromEntries(roles.map((each) => [each, []])), ...draft.authorization, [role]: attributes(text) };
        draft.authorization = roles.some((each) => lists[each].length) ? lists : null;
      },
    ),
  );
  const hint = "One on each line, such as user:NAME, service:NAME, or *:* for every caller. While all are empty, every caller may do everything.";
  return h("fieldset", { class: "rights" }, h("legend", {}, "Rights"), h("small", { class: "muted" }, hint), h("div", { class: "fields" }, fields));
}

/** @type {(text: string) => { data_type: string, value: string }[]} */
function attributes(text) {
  const lines = text.split("\n").map((line) => line.trim());
  return lines.filter(Boolean).map((line) => {
    const [, data_type, value] = /^([^:]*?) *: *(.+)$/.exec(line) ?? [];
    if (!data_type || !value) throw new Error(`“${line}” is not a kind and a name, such as user:NAME.`);
    if (/,\s+[^\s:]+:/.test(value)) throw new Error(`“${line}” looks like several. Put each on a line of its own.`);
    return { data_type, value };
  });
}

/**
 * @param {import("./form.js").Conflict[]} conflicts
 * @param {() => void} settled
 * @param {(conflict: import("./form.js").Conflict) => Child} [compare] For a value that is too long for a sentence.
 * @returns {Child}
 */
export function conflictNotice(conflicts, settled, compare) {
  /** @type {(label: string, side: "theirs" | "mine") => HTMLElement} */
  const button = (label, side) => {
    const onclick = () => {
      for (const conflict of conflicts) conflict.keep(conflict[side]);
      settled();
    };
    return h("button", { type: "button", onclick }, label);
  };
  const labels = conflicts.map(({ label }) => label).join(", ");
  return [
    notice("bad", "Someone has changed what you are editing", `Nothing is saved. You have both changed: ${labels}.`),
    conflicts.map((one) => compare?.(one) || h("p", {}, `${one.label}: they have `, h("code", {}, one.theirs || "nothing"), ", and you have ", h("code", {}, one.mine || "nothing"), ".")),
    h("div", { class: "row" }, button("Take theirs", "theirs"), button("Replace theirs with mine", "mine")),
  ];
}

/** @type {(form: BoundForm, reload: () => void) => Child} */
export function draftNotice(form, reload) {
  const onclick = () => {
    form.dropDraft();
    reload();
  };
  return form.isRestored && h("div", { class: "row notice info" }, h("span", { class: "grow" }, "Your earlier changes are restored."), h("button", { type: "button", onclick }, "Discard them"));
}
