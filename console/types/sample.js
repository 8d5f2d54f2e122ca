// Makes an event to start from. It is a good guess: patterns and most combinators are not solved.

import { uuid } from "../lib/ids.js";

const MAX_DEPTH = 8;
const MAX_VALUES = 300;

/** @type {Map<string, () => string>} */
const FORMATS = new Map(
  Object.entries({
    "date-time": () => new Date().toISOString(),
    date: () => new Date().toISOString().slice(0, 10),
    time: () => "12:00:00Z",
    duration: () => "PT1H",
    email: () => "someone@example.com",
    hostname: () => "example.com",
    ipv4: () => "192.0.2.1",
    ipv6: () => "2001:db8::1",
    uri: () => "https://example.com/",
    "iso-4217": () => "EUR",
    uuid,
  }),
);

/**
 * @param {any} type The event type.
 * @param {any} root Its JSON Schema, parsed.
 * @param {boolean} isWhole Whether the schema describes more than `data`, as Avro's does.
 */
export function sampleEvent(type, root, isWhole = false) {
  const body = sampleOf(root);
  if (type.category === "undefined") return body;
  const metadata = {
    eid: uuid(),
    occurred_at: new Date().toISOString(),
    partition: type.partition_strategy === "user_defined" ? "0" : undefined,
    partition_compaction_key: type.cleanup_policy === "delete" ? undefined : "key",
  };
  return type.category === "data" && !isWhole ? { metadata, data_op: "C", data_type: type.name, data: body } : { ...body, metadata };
}

/** @param {any} root */
function sampleOf(root) {
  let budget = MAX_VALUES;

  /** @type {(schema: any, above: unknown[]) => any} Undefined where a schema holds itself, or is too large. */
  const value = (schema, above) => {
    if (typeof schema !== "object" || schema === null) return "text";
    if (above.includes(schema) || above.length > MAX_DEPTH || budget-- <= 0) return undefined;
    const inner = (/** @type {any} */ part) => value(part, [...above, schema]);
    if (typeof schema.$ref === "string") return inner(resolve(root, schema.$ref));
    if ("const" in schema) return schema.const;
    const given = schema.enum?.[0] ?? schema.examples?.[0] ?? schema.example ?? schema.default;
    if (given !== undefined && above.length > 0) return given;

    const parts = (schema.allOf ?? (schema.oneOf ?? schema.anyOf ?? []).slice(0, 1)).map(inner);
    const kind = [schema.type ?? []].flat().find((name, _, all) => name !== "null" || all.length === 1);
    if (kind === "object" || (!kind && (schema.properties || above.length === 0 || parts.some(isObject)))) {
      const required = Array.isArray(schema.required) ? schema.required.map((/** @type {string} */ name) => [name, true]) : [];
      const members = Object.entries({ ...Object.fromEntries(required), ...schema.properties });
      const own = members.filter(([, part]) => part !== false).map(([name, part]) => [name, inner(part)]);
      return Object.fromEntries([...parts.filter(isObject).flatMap(Object.entries), ...own]);
    }
    if (kind === "array" || (!kind && schema.items)) {
      const count = Math.min(schema.minItems || 1, schema.maxItems ?? 10, 10);
      const tuple = schema.prefixItems ?? schema.items;
      const items = Array.isArray(tuple) ? tuple : Array(count).fill(schema.items);
      return items.map(inner).filter((item) => item !== undefined);
    }
    return !kind && parts.length > 0 ? parts[0] : scalar(kind, schema);
  };
  return value(root, []);
}

/** @param {unknown} value */
function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * @param {string | undefined} kind
 * @param {any} schema
 */
function scalar(kind, schema) {
  if (kind === "null") return null;
  if (kind === "boolean") return true;
  if (kind === "integer" || kind === "number") {
    const bound = (/** @type {unknown[]} */ ...all) => /** @type {number | undefined} */ (all.find((one) => typeof one === "number"));
    const low = bound(schema.exclusiveMinimum, schema.minimum) ?? -Infinity;
    const high = bound(schema.exclusiveMaximum, schema.maximum) ?? Infinity;
    const step = schema.multipleOf ?? 1;
    const inside = [step, (Math.floor(low / step) + 1) * step, (Math.ceil(high / step) - 1) * step].find((n) => low < n && n < high);
    return inside ?? (kind === "number" ? (low + high) / 2 : schema.exclusiveMinimum ? high : low);
  }
  const text = "text".padEnd(Math.min(schema.minLength ?? 0, 1000), "x").slice(0, schema.maxLength);
  return FORMATS.get(schema.format)?.() ?? text;
}

/**
 * @param {any} root
 * @param {string} reference Such as `#/definitions/item`.
 */
function resolve(root, reference) {
  const names = reference.split("/").slice(1);
  return names.reduce((schema, name) => schema?.[name.replaceAll("~1", "/").replaceAll("~0", "~")], root);
}
