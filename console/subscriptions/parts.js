// Small parts that the subscription views share.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";

/** @type {(name: string) => HTMLElement} */
export const typeLink = (name) => h("a", { href: path`#/types/${name}` }, name);

/**
 * @param {string[]} names
 * @param {number} most
 * @returns {import("../lib/dom.js").Child}
 */
export function typeLinks(names, most) {
  const links = names.slice(0, most).map((name, index) => [index > 0 && ", ", typeLink(name)]);
  return [links, names.length > most && ` and ${names.length - most} more`];
}

/**
 * Buttons for the pages before and after, of a list that the server pages.
 * @param {import("../lib/ui.js").Context} context
 * @param {boolean} hasNext
 * @param {() => unknown} turned
 * @returns {import("../lib/dom.js").Child}
 */
export function pager(context, hasNext, turned) {
  const page = pageOf(context);
  /** @type {(label: string, to: number, possible: boolean) => HTMLElement} */
  const button = (label, to, possible) => {
    const onclick = () => {
      if (!possible) return;
      context.setQuery({ page: to > 1 ? to : null });
      turned();
    };
    return h("button", { type: "button", "aria-disabled": !possible && "true", onclick }, label);
  };
  const buttons = [button("Previous", page - 1, page > 1), button("Next", page + 1, hasNext)];
  return (page > 1 || hasNext) && h("div", { class: "row" }, h("span", { class: "muted subs-page" }, `Page ${page}`), buttons);
}

/** @type {(context: import("../lib/ui.js").Context) => number} */
export const pageOf = (context) => Math.min(Math.max(Math.trunc(Number(context.query.get("page"))) || 1, 1), 1_000_000);
