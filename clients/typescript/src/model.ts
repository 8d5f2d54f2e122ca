// Between a zod schema's values and JSON.
import { isDeepStrictEqual } from "node:util";
import * as z from "zod/v4/core";
import { Reject } from "./errors.js";
import type { JsonObject } from "./json.js";

type Path = readonly PropertyKey[];
type Change = [Path, unknown];

/** Each round gets past one more level of unions and pipes. */
const MAX_REVIVALS = 4;
/** zod takes more than these formats do, such as a URL with an umlaut or the duration PT1.5S. */
const STRICTER_FORMATS = ["uri", "duration", "hostname"];

function misfit(issues: readonly z.$ZodIssue[]): string {
  const each = issues.slice(0, 20).map((issue) => `${z.toDotPath(issue.path) || "the event"}: ${issue.message}`);
  return `does not fit the schema: ${each.join("; ")}`;
}

/** Checks an event, and gives it with its defaults and without the fields that the schema strips. */
export function encode(schema: z.$ZodType, event: unknown): unknown {
  const parsed = z.safeParse(schema, event);
  if (!parsed.success) throw new TypeError(`it ${misfit(parsed.error.issues)}`, { cause: parsed.error });
  try {
    return z.encode(schema, parsed.data);
  } catch {
    // A transform has no way back, and the consumer will apply it. Its output will do if that changes nothing.
    return isFixedPoint(schema, parsed.data) ? parsed.data : event;
  }
}

function isFixedPoint(schema: z.$ZodType, value: unknown): boolean {
  try {
    return isDeepStrictEqual(z.parse(schema, value), value);
  } catch {
    return false;
  }
}

function valueAt(root: unknown, path: Path): unknown {
  return path.reduce((value, step) => (value as Record<PropertyKey, unknown> | undefined)?.[step], root);
}

/** JSON has one kind of number and no dates, so the schema decides. Nothing is rounded. */
function revived(expected: string, value: unknown): unknown {
  if (expected === "bigint" && Number.isSafeInteger(value)) return BigInt(value as number);
  if (expected === "date" && typeof value === "string" && /^\d{4}-\d\d-\d\d[Tt]/.test(value)) return new Date(value);
  if (expected !== "number" || typeof value !== "bigint") return undefined;
  const near = Number(value);
  return Number.isFinite(near) && (BigInt(near) === value || String(near) === String(value)) ? near : undefined;
}

/** The changes that answer all of these issues, if there are such. */
function revivals(root: unknown, issues: readonly z.$ZodIssue[], base: Path): Change[] | undefined {
  const all = issues.map((issue): Change[] | undefined => {
    const path = [...base, ...issue.path];
    if (issue.code === "invalid_union") return issue.errors.map((branch) => revivals(root, branch, path)).find(Boolean);
    const value =
      issue.code === "invalid_type" && path.length > 0 ? revived(issue.expected, valueAt(root, path)) : undefined;
    return value === undefined ? undefined : [[path, value]];
  });
  return all.every((changes) => changes !== undefined) ? all.flat() : undefined;
}

/** Gives the value for a handler, or throws `Reject`. It may change `json`. */
export async function decode(schema: z.$ZodType, json: unknown): Promise<unknown> {
  for (let round = 0; ; round++) {
    const parsed = await z.safeParseAsync(schema, json);
    if (parsed.success) return parsed.data;
    const { issues } = parsed.error;
    const answers = issues.map((issue) => revivals(json, [issue], []));
    const changes = answers.flatMap((answer) => answer ?? []);
    if (changes.length === 0 || round === MAX_REVIVALS) throw new Reject(`The event ${misfit(issues)}`);
    for (const [path, value] of changes)
      (valueAt(json, path.slice(0, -1)) as JsonObject)[path.at(-1) as string] = value;
  }
}

function adjust(schema: z.$ZodTypes, json: z.JSONSchema.BaseSchema, path: Path): void {
  const { def } = schema._zod;
  // A default such as the time would make a new version of the schema at every start.
  delete json.default;
  if (STRICTER_FORMATS.includes(json.format ?? "")) delete json.format;
  // zod's pattern lacks forms that zod itself takes.
  if (json.format === "ipv6") delete json.pattern;
  if (def.type === "bigint") json.type = "integer";
  if (def.type === "date") Object.assign(json, { type: "string", format: "date-time" });
  if (["map", "set", "symbol", "nan", "function"].includes(def.type)) {
    throw new TypeError(`JSON cannot hold a ${def.type}, at #/${path.join("/")}`);
  }
  // JSON Schema has no flags, and without them the bus would refuse valid events.
  const patterns = [def, ...(def.checks ?? []).map((check) => check._zod.def)].map(
    (it) => (it as { pattern?: RegExp }).pattern,
  );
  const flagged = patterns.filter((pattern) => /[ims]/.test(pattern?.flags ?? "")).map((pattern) => pattern?.source);
  for (const part of [json, ...(json.allOf ?? [])]) if (flagged.includes(part.pattern)) delete part.pattern;
}

/** What is published and stored: the schema's input. */
export function jsonSchema(schema: z.$ZodType): JsonObject {
  return z.toJSONSchema(schema, {
    io: "input",
    unrepresentable: "any",
    override: ({ zodSchema, jsonSchema: json, path }) => adjust(zodSchema, json, path),
  });
}
