// Shows the view that the address names.

import { fill, h } from "./lib/dom.js";
import * as session from "./lib/session.js";
import { empty, failure, heading, loading } from "./lib/ui.js";

/** @typedef {import("./lib/ui.js").Context} Context */
/** @typedef {{ default: (context: Context) => Promise<import("./lib/dom.js").Child> }} View */

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let shown = new AbortController();

/**
 * @param {string} section
 * @param {string[]} params
 * @returns {Promise<View> | null}
 */
function findView(section, params) {
  switch (section) {
    case "types":
      return params.length ? import("./types/detail.js") : import("./types/list.js");
    case "new-type":
      return import("./types/edit.js");
    case "subscriptions":
      return params.length ? import("./subscriptions/detail.js") : import("./subscriptions/list.js");
    case "new-subscription":
      return import("./subscriptions/create.js");
    case "map":
      return import("./map/index.js");
    case "reference":
      return import("./reference/index.js");
    default:
      return null;
  }
}

/**
 * @param {string} hash
 * @param {AbortSignal} signal
 * @returns {Promise<import("./lib/dom.js").Child>}
 */
async function render(hash, signal) {
  if (session.needsSignIn()) return session.signInView();
  const address = new URL(`view://console/${hash.replace(/^#\/*/, "")}`);
  const [section = "types", ...params] = address.pathname.split("/").filter(Boolean).map(decodeURIComponent);
  const link = `#/${section.replace(/^new-(.*)/, "$1s")}`;
  for (const item of document.querySelectorAll(".top nav a")) {
    item.ariaCurrent = item.getAttribute("href") === link ? "page" : null;
  }
  const view = await findView(section, params);
  if (!view) return [heading("No such page"), empty(h("a", { href: "#/types" }, "Go to the event types"))];
  const query = address.searchParams;
  let own = hash;
  /** @type {Context["setQuery"]} */
  const setQuery = (changes) => {
    for (const [name, value] of Object.entries(changes)) {
      if (value === null || value === "") query.delete(name);
      else query.set(name, String(value));
    }
    // A link changes the address a moment before the view hears of it, and must not be undone.
    if (signal.aborted || location.hash !== own) return;
    history.replaceState(null, "", `#${address.pathname}${address.search}`);
    own = location.hash;
  };
  return view.default({ params, query, setQuery, signal, reload: show });
}

/** @returns {Promise<void>} */
async function show() {
  shown.abort();
  shown = new AbortController();
  const { signal } = shown;
  fill(/** @type {Element} */ (document.querySelector("#account")), session.accountMenu());
  fill(main, loading());
  const content = await render(location.hash, signal).catch((error) => [heading("This page cannot be shown"), failure(error, show)]);
  if (signal.aborted) return;
  fill(main, content);
  document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · Rioni`;
}

document.querySelector("#skip")?.addEventListener("click", () => main.focus());
try {
  await session.start();
  // Whoever uses the keyboard or a screen reader goes on from the new view.
  addEventListener("hashchange", () => {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    show();
  });
  await show();
} catch (error) {
  fill(main, heading("The console cannot start"), failure(error, () => location.reload()));
}
