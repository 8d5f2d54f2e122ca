// Finds the place in typed text that an error's path names.

import { items } from "../lib/json.js";

/** @typedef {{ start: number, text: string }} Span */

/**
 * @param {Span} span An object or an array.
 * @returns {Span[]}
 */
function children({ start, text }) {
  let at = 1;
  return items(text).map((part) => {
    const found = text.indexOf(part, at);
    at = found + part.length;
    return { start: start + found, text: part };
  });
}

/**
 * Goes as far as the path exists: for a missing member, that is its object.
 * @param {string} body An array of events, or one after another. The server has found it to be JSON.
 * @param {number} index Which event.
 * @param {string} pointer Such as `#/items/0/sku`.
 * @returns {Span}
 */
export function locate(body, index, pointer) {
  const batch = body.trimStart().startsWith("[")
    ? { start: body.indexOf("["), text: body.trimStart() }
    : { start: -1, text: `[${body}]` };
  let span = children(batch)[index] ?? { start: 0, text: body };
  for (const step of pointer.split("/").slice(1)) {
    const name = step.replaceAll("~1", "/").replaceAll("~0", "~");
    const parts = children(span);
    const isKey = (/** @type {number} */ at) => at % 2 === 0 && JSON.parse(parts[at].text) === name;
    const next = span.text[0] === "[" ? parts[Number(name)] : parts.find((_, at) => at > 0 && isKey(at - 1));
    if (!next) break;
    span = next;
  }
  return span;
}
