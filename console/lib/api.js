// Calls the public API with the user's own token.

import * as session from "./session.js";

/** Found from the console's own address, so that a proxy may add a prefix. */
export const BASE = new URL("..", location.href).href.replace(/\/$/, "");

/**
 * @typedef {object} Options
 * @property {Record<string, string | number | boolean | null | undefined>} [query] Empty values are left out.
 * @property {unknown} [body] A string is sent as it is, anything else as JSON.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {boolean} [changes] Whether it changes something. By default, all but a GET and a dry run do.
 */

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no reply.
   * @param {string} message
   * @param {any} [body] A problem, or the items of a refused batch.
   */
  constructor(status, message, body) {
    super(message);
    this.status = status;
    this.body = body;
  }
}

/**
 * Escapes the values in a path or a link: path`/event-types/${name}`, path`#/types/${name}`.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 * @returns {string}
 */
export function path(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map((value) => encodeURIComponent(value)));
}

/**
 * Throws an ApiError unless the status is one of success.
 * @param {string} method
 * @param {string} route
 * @param {Options} [options]
 * @returns {Promise<Response>}
 */
export async function request(method, route, { query = {}, body, headers = {}, signal, changes = method !== "GET" && !query.dry_run } = {}) {
  const url = new URL(BASE + route);
  for (const [name, value] of Object.entries(query)) {
    if (value !== null && value !== undefined && value !== "") url.searchParams.set(name, String(value));
  }
  const token = await session.token();
  const response = await fetch(url, {
    method,
    signal,
    cache: "no-store",
    body: body === undefined || typeof body === "string" ? body : JSON.stringify(body),
    headers: {
      ...(body !== undefined && { "content-type": "application/json" }),
      ...(token && { authorization: `Bearer ${token}` }),
      ...headers,
    },
  }).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, changes ? "No reply came. The change may have been made all the same, so look before you repeat it." : "The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) session.expire();
  const problem = await response.json().catch(() => null);
  throw new ApiError(response.status, problem?.detail ?? `The server answered ${response.status}.`, problem);
}

/**
 * Not for replies that hold events, whose numbers this would round: see json.js.
 * @param {string} method
 * @param {string} route
 * @param {Options} [options]
 * @returns {Promise<any>} Null if the reply has no body.
 */
export async function call(method, route, options) {
  const text = await (await request(method, route, options)).text();
  return text ? JSON.parse(text) : null;
}

/**
 * @param {string} route
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export function get(route, options) {
  return call("GET", route, options);
}

/**
 * What the server warns of, such as a filter's unknown path.
 * @param {Response} response
 * @returns {string[]}
 */
export function warningsOf(response) {
  return [...(response.headers.get("warning") ?? "").matchAll(/"([^"]*)"/g)].map(([, text]) => text);
}

/** @typedef {{ allowed: string[], refused: Record<string, string> }} Permissions Each refused action with its reason. */

/**
 * The lines of a stream, as they arrive. Leaving the loop hangs up.
 * @param {Response} response
 * @returns {AsyncGenerator<string>}
 */
export async function* lines(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  if (!reader) return;
  try {
    let rest = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const whole = (rest + chunk.value).split("\n");
      rest = whole.pop() ?? "";
      yield* whole.filter(Boolean);
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}
