// JSON as text. Parsing would round large numbers and reorder members, so events are only split.

import { h } from "./dom.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
/** More would make the page slow, so the rest has no colour. */
const MAX_COLOURED_TOKENS = 5000;

/**
 * The text of each item of an array, or of each key and value of an object in turn.
 * @param {string} text
 * @returns {string[]}
 */
export function items(text) {
  const found = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (token === "}" || token === "]") depth -= 1;
    else if (depth === 1) start = index;
    if (token === "{" || token === "[") depth += 1;
    else if (depth === 1 && token !== "," && token !== ":") found.push(text.slice(start, index + token.length));
  }
  return found;
}

/**
 * The text of one member of an object.
 * @param {string} text
 * @param {string} name
 * @returns {string | undefined}
 */
export function member(text, name) {
  const parts = items(text);
  const at = parts.findIndex((part, index) => index % 2 === 0 && JSON.parse(part) === name);
  return at < 0 ? undefined : parts[at + 1];
}

/**
 * The tokens, with the white space that indents them.
 * @param {string} text
 * @returns {string[]}
 */
function laidOut(text) {
  const tokens = text.match(TOKEN) ?? [];
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.max(depth, 0))}`;
  return tokens.map((token, index) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return /^[}\]]/.test(tokens[index + 1] ?? "") ? token : token + newLine();
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return /^[{[]/.test(tokens[index - 1] ?? "") ? token : newLine() + token;
    }
    if (token === ",") return token + newLine();
    return token === ":" ? ": " : token;
  });
}

/**
 * @param {string} text
 * @returns {string}
 */
export function indented(text) {
  return laidOut(text).join("");
}

/**
 * Shows JSON indented and coloured, with every token as it was sent.
 * @param {string} text
 * @returns {HTMLElement}
 */
export function jsonBlock(text) {
  const tokens = laidOut(text);
  const coloured = tokens.slice(0, MAX_COLOURED_TOKENS).map((token, index) => {
    if (token[0] === '"') return h("span", { class: tokens[index + 1] === ": " ? "json-key" : "json-string" }, token);
    return /^[-\w]/.test(token) ? h("span", { class: "json-number" }, token) : token;
  });
  return h("pre", {}, coloured, tokens.slice(MAX_COLOURED_TOKENS).join(""));
}
