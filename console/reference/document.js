// The parts of OpenAPI that the server's document uses.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";

/**
 * @typedef {object} Schema
 * @property {string} [$ref]
 * @property {string | string[]} [type]
 * @property {string} [description]
 * @property {string} [format]
 * @property {string} [pattern]
 * @property {unknown[]} [enum]
 * @property {unknown} [example]
 * @property {number} [minimum]
 * @property {number} [maximum]
 * @property {number} [minLength]
 * @property {number} [maxLength]
 * @property {number} [minItems]
 * @property {string[]} [required]
 * @property {Record<string, Schema>} [properties]
 * @property {Schema | boolean} [additionalProperties]
 * @property {Schema} [items]
 * @property {Schema[]} [oneOf]
 * @property {Schema[]} [allOf]
 */
/** @typedef {Record<string, Schema>} Schemas By name. */
/** @typedef {Record<string, { schema?: Schema, example?: unknown }>} Content By media type. */
/** @typedef {{ name: string, in: string, description?: string, required?: boolean, schema: Schema, example?: unknown }} Parameter */
/** @typedef {{ description: string, content?: Content, headers?: Record<string, { schema: Schema, description?: string }> }} Reply */
/**
 * @typedef {object} Operation
 * @property {string} method
 * @property {string} route
 * @property {string} operationId
 * @property {string} summary
 * @property {string} [description]
 * @property {string[]} [tags]
 * @property {Parameter[]} [parameters]
 * @property {{ description?: string, content: Content }} [requestBody]
 * @property {Record<string, Reply>} responses
 * @property {unknown[]} [security]
 */
/** @typedef {{ description: string, operations: Operation[], schemas: Schemas }} Api */

/** @type {Api | undefined} It changes only with the server's version. */
let loaded;

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Api>}
 */
export async function loadApi(signal) {
  if (loaded) return loaded;
  const { info, paths, components } = await get("/openapi.json", { signal });
  const operations = Object.entries(paths).flatMap(([route, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ ...operation, method: method.toUpperCase(), route })),
  );
  loaded = { description: info.description, operations, schemas: components.schemas };
  return loaded;
}

/**
 * Of Markdown, descriptions use only `code`.
 * @param {string} [text]
 * @returns {import("../lib/dom.js").Child}
 */
export function prose(text = "") {
  return text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}
