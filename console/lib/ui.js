// The parts that views are made of.

import { ApiError } from "./api.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"plain" | "info" | "good" | "warn" | "bad"} Tone */

/**
 * What a view is given.
 * @typedef {object} Context
 * @property {string[]} params The parts of the path after the first, decoded.
 * @property {URLSearchParams} query
 * @property {(changes: Record<string, string | number | null>) => void} setQuery Changes the address, and not the view.
 * @property {() => void} reload
 * @property {AbortSignal} signal Aborted when the view is left.
 */

let nextId = 0;

/**
 * The page takes its title from this.
 * @param {string} title
 * @param {Child} [below]
 * @param {Child} [actions]
 * @returns {HTMLElement}
 */
export function heading(title, below, actions) {
  const text = h("div", { class: "grow" }, h("h1", {}, title), below && h("p", { class: "muted" }, below));
  return h("div", { class: "row spread" }, text, actions && h("div", { class: "row" }, actions));
}

/** @type {(title: Child, ...children: Child[]) => HTMLElement} */
export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", {}, title), children);

/** @type {(tone: Tone, text: Child) => HTMLElement} */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @type {(tone: Tone, title: string, ...children: Child[]) => HTMLElement} */
export const notice = (tone, title, ...children) =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, h("strong", {}, title), children);

/** @type {(...children: Child[]) => HTMLElement} */
export const empty = (...children) => h("p", { class: "empty" }, children);

/** @type {() => HTMLElement} */
export const loading = () => h("p", { class: "loading", role: "status" }, "Loading…");

/**
 * @param {unknown} error
 * @param {() => unknown} [retry]
 * @returns {HTMLElement}
 */
export function failure(error, retry) {
  /** @type {Record<number, string>} */
  const titles = { 0: "No connection", 403: "Not allowed", 404: "Not found", 422: "Refused", 503: "Unavailable" };
  const title = (error instanceof ApiError && titles[error.status]) || "That did not work";
  const again = retry && h("button", { type: "button", onclick: retry }, "Try again");
  return notice("bad", title, h("p", {}, error instanceof Error ? error.message : String(error)), again);
}

/**
 * A part that loads by itself, with its own loading and error states.
 * @param {() => Promise<Child>} load
 * @returns {HTMLElement}
 */
export function deferred(load) {
  const place = h("div", { class: "stack" });
  const start = () => {
    fill(place, loading());
    load().then(
      (content) => fill(place, content),
      (error) => fill(place, failure(error, start)),
    );
  };
  start();
  return place;
}

/**
 * @param {[string, Child][]} pairs
 * @returns {HTMLElement}
 */
export function facts(pairs) {
  return h("dl", { class: "facts" }, pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

/**
 * @param {string} label
 * @param {(string | [string, string])[]} columns Titles, perhaps with classes: `number`, or `optional` to hide it on a phone.
 * @param {Child[][]} rows
 * @returns {HTMLElement}
 */
export function table(label, columns, rows) {
  const heads = columns.map((column) => (typeof column === "string" ? [column] : column));
  const head = h("tr", {}, heads.map(([title, kind]) => h("th", { scope: "col", class: kind }, title)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell, index) => h("td", { class: heads[index]?.[1] }, cell))));
  const all = h("table", { "aria-label": label }, h("thead", {}, head), h("tbody", {}, body));
  // What may scroll must be within the keyboard's reach.
  return h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, all);
}

/**
 * @param {string} base The link of the first tab, to which the others add their name.
 * @param {Record<string, string>} titles By name.
 * @param {string} current
 * @returns {HTMLElement}
 */
export function tabs(base, titles, current) {
  const links = Object.entries(titles).map(([name, title], index) =>
    h("a", { href: index ? `${base}/${name}` : base, "aria-current": name === current && "page" }, title),
  );
  return h("nav", { class: "tabs", "aria-label": "Tabs" }, links);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 * @returns {HTMLElement}
 */
export function field(label, control, hint) {
  control.id ||= `field-${nextId++}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const note = hint && h("small", { id: `${control.id}-hint` }, hint);
  return h("div", { class: "field grow" }, h("label", { for: control.id }, label), control, note);
}

/**
 * Fills the place of an outcome, which on a phone may be off the screen.
 * @param {Element} place
 * @param {Child[]} children
 * @returns {void}
 */
export function tell(place, ...children) {
  fill(place, children);
  place.scrollIntoView({ block: "nearest" });
}

/** @type {(reason: string) => HTMLElement} */
export const notAllowed = (reason) => notice("warn", "Not allowed", reason);

/**
 * A button that ignores clicks while its work runs, and shows a failure in `report`.
 * @param {string} label
 * @param {Element} report
 * @param {() => Promise<unknown>} work
 * @param {string} [kind] `primary` or `danger`.
 * @returns {HTMLButtonElement}
 */
export function action(label, report, work, kind) {
  const button = h("button", { type: "button", class: kind }, label);
  // The work may be done before a double click's second half, or a held key's next stroke.
  button.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
  button.addEventListener("click", async (event) => {
    // Not `disabled`, which would take the focus away.
    if (event.detail > 1 || button.hasAttribute("aria-disabled")) return;
    button.setAttribute("aria-disabled", "true");
    await work().catch((error) => tell(report, failure(error)));
    button.removeAttribute("aria-disabled");
  });
  return button;
}

/**
 * A form that Enter sends as a click on its button would.
 * @param {HTMLButtonElement} button
 * @param {Child} fields
 * @param {Child} [beside]
 * @returns {HTMLFormElement}
 */
export function actionForm(button, fields, beside) {
  button.type = "submit";
  const buttons = h("div", { class: "row" }, button, beside && h("span", { class: "muted" }, beside));
  return h("form", { class: "stack", novalidate: true, onsubmit: (event) => event.preventDefault() }, fields, buttons);
}

/**
 * A list that shows one page at a time, and keeps the page's number in the address.
 * @template Item
 * @param {Context} context
 * @param {Item[]} items
 * @param {number} size
 * @param {(shown: Item[]) => Child} render
 * @returns {HTMLElement}
 */
export function paged(context, items, size, render) {
  const pages = Math.max(Math.ceil(items.length / size), 1);
  let page = Math.min(Math.max(Math.trunc(Number(context.query.get("page"))) || 1, 1), pages);
  const [body, range] = [h("div", { class: "stack" }), h("span", { class: "muted grow", role: "status" })];
  /** @type {(label: string, step: number) => HTMLButtonElement} */
  const turner = (label, step) => h("button", { type: "button", onclick: () => turn(page + step) }, label);
  const [previous, next] = [turner("Previous", -1), turner("Next", 1)];
  /** @type {(to: number) => void} */
  const turn = (to) => {
    if (to < 1 || to > pages) return;
    page = to;
    context.setQuery({ page: page > 1 ? page : null });
    const [from, until] = [(page - 1) * size, Math.min(page * size, items.length)];
    fill(body, render(items.slice(from, until)));
    fill(range, `${number(from + 1)} to ${number(until)} of ${number(items.length)}`);
    previous.ariaDisabled = page === 1 ? "true" : null;
    next.ariaDisabled = page === pages ? "true" : null;
  };
  turn(page);
  return h("div", { class: "stack" }, body, pages > 1 && h("div", { class: "row" }, range, previous, next));
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {string} verb The label of the button that agrees.
 * @param {() => Promise<boolean>} [mayAgree] Asked at that click. The dialog stays open if it says no, or fails.
 * @returns {Promise<boolean>}
 */
export function confirmed(title, body, verb, mayAgree = async () => true) {
  const [id, report] = [`dialog-${nextId++}`, h("div", { class: "report" })];
  const cancel = h("button", { type: "button", autofocus: true, onclick: (event) => event.detail > 1 || dialog.close() }, "Cancel");
  const agree = action(verb, report, async () => (await mayAgree()) && dialog.close("yes"), "danger");
  const buttons = [report, h("div", { class: "row" }, cancel, agree)];
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": id }, h("div", { class: "stack" }, h("h2", { id }, title), body, buttons));
  // Within the view, so that it goes when that is left.
  document.querySelector("main")?.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
