// JSON that keeps 64-bit integers. Node 20 has neither JSON.rawJSON nor a reviver that sees the source.
import { randomUUID } from "node:crypto";

export type JsonObject = Record<string, unknown>;

// An integer passes through the built-in functions as a string with this prefix, which no event can know.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const LONG_NUMBER = /[:,[]\s*-?\d{16}/;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** An integer that a `number` cannot hold safely becomes a `bigint`. */
export function parse(text: string): unknown {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

export function tryParse(text: string): unknown {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

/** Writes a `bigint` as an integer, and refuses what `JSON.stringify` would silently turn into `null` or `{}`. */
export function stringify(value: unknown): string {
  const text = JSON.stringify(value, (name, member: unknown) => {
    if (typeof member === "bigint") return `${MARK}${member}`;
    if ((typeof member === "number" && !Number.isFinite(member)) || member instanceof Map || member instanceof Set) {
      throw new TypeError(`JSON cannot hold ${String(member)}, at ${JSON.stringify(name)}`);
    }
    return member;
  });
  return text.replace(MARKED, "$1");
}
