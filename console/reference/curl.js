// Writes an operation as a command for a shell.

import { BASE } from "../lib/api.js";
import { shellQuoted } from "../lib/format.js";

/**
 * Takes the required parameters, each as its example or else as its name in capitals.
 * @param {import("./document.js").Operation} operation
 * @param {boolean} needsToken
 * @returns {string}
 */
export function curlCommand({ method, route, parameters = [], requestBody, responses }, needsToken) {
  /** @type {(place: string) => [string, string][]} */
  const required = (place) =>
    parameters
      .filter((parameter) => parameter.required && parameter.in === place)
      .map(({ name, example }) => [name, String(example ?? name.toUpperCase())]);
  const filled = required("path").reduce((text, [name, value]) => text.replace(`{${name}}`, encodeURIComponent(value)), route);
  const query = String(new URLSearchParams(required("query")));
  const streams = "application/x-json-stream" in (responses["200"]?.content ?? {});
  const [mediaType, body] = Object.entries(requestBody?.content ?? {})[0] ?? [];

  const first = ["curl", streams && "-N", method !== "GET" && `-X ${method}`];
  return [
    first.filter(Boolean).join(" "),
    shellQuoted(BASE + filled + (query && `?${query}`)),
    needsToken && '-H "Authorization: Bearer $TOKEN"',
    ...required("header").map(([name, value]) => `-H ${shellQuoted(`${name}: ${value}`)}`),
    body && `-H ${shellQuoted(`Content-Type: ${mediaType}`)}`,
    body && (body.example === undefined ? "--data-binary @FILE" : `-d ${shellQuoted(JSON.stringify(body.example, null, 2))}`),
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}
