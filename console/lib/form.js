// A form over a stored resource. It applies only what was changed, keeps that as a draft, and notices others' changes.

import { h } from "./dom.js";
import { draft } from "./drafts.js";
import { field } from "./ui.js";

/**
 * @typedef {HTMLElement & { value: string }} Control
 * @typedef {{ label: string, theirs: string, mine: string, keep: (value: string) => void }} Conflict
 * @typedef {object} Binding
 * @property {string} label
 * @property {Control} control
 * @property {string} initial What was stored when the user began to change it.
 * @property {(stored: any) => string} read
 * @property {(draft: any, value: string) => unknown} apply
 */

/** @type {(required?: boolean) => HTMLInputElement} */
export const textInput = (required = false) => h("input", { required, spellcheck: "false", autocapitalize: "off" });

/** @type {(...values: string[]) => HTMLSelectElement} */
export const choice = (...values) => h("select", {}, values.map((value) => h("option", {}, value)));

/** @type {(text: string) => string[]} */
export const listed = (text) => text.split(",").map((part) => part.trim()).filter(Boolean);

/**
 * @param {string} name Of its draft.
 * @param {any} first What the fields start with.
 */
export function boundForm(name, first) {
  const typed = draft(name);
  /** @type {Record<string, { initial: string, value: string }>} */
  const restored = typed.load() ?? {};
  /** @type {Binding[]} */
  const bindings = [];
  const changed = () => bindings.filter(({ control, initial }) => control.value !== initial);
  const saveDraft = () => {
    const entries = changed().map(({ label, initial, control }) => [label, { initial, value: control.value }]);
    typed.save(entries.length ? Object.fromEntries(entries) : null);
  };
  return {
    isRestored: Object.keys(restored).length > 0,
    saveDraft,
    dropDraft: () => typed.save(null),

    /** @type {(label: string, control: Control, read: Binding["read"], apply: Binding["apply"], hint?: string) => HTMLElement} */
    field(label, control, read, apply, hint) {
      // A control may spell a value otherwise, as with line ends.
      const asShown = (/** @type {any} */ stored) => Object.assign(/** @type {Control} */ (control.cloneNode(true)), { value: read(stored) }).value;
      const initial = restored[label]?.initial ?? asShown(first);
      control.value = restored[label]?.value ?? initial;
      bindings.push({ label, control, initial, read: asShown, apply });
      return field(label, control, hint);
    },

    /**
     * Takes over what others have changed, and returns the fields that they and the user have both changed.
     * @param {any} stored
     * @returns {Conflict[]}
     */
    catchUp(stored) {
      return bindings.flatMap((binding) => {
        const { label, control, initial } = binding;
        const [theirs, mine] = [binding.read(stored), control.value];
        const keep = (/** @type {string} */ value) => {
          [binding.initial, control.value] = [theirs, value];
          saveDraft();
        };
        if (theirs === initial) return [];
        if (mine !== initial && mine !== theirs) return [{ label, theirs, mine, keep }];
        keep(theirs);
        return [];
      });
    },

    /** @param {any} stored */
    appliedTo(stored) {
      const result = structuredClone(stored);
      for (const { control, apply } of changed()) apply(result, control.value);
      return result;
    },
  };
}

/** @typedef {ReturnType<typeof boundForm>} BoundForm */
