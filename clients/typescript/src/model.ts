// Between a zod schema's values and JSON.
import { isDeepStrictEqual } from "node:util";
import * as z from "zod/v4/core";
import { Reject } from "./errors.js";
import type { JsonObject } from "./json.js";

type Path = readonly PropertyKey[];
type Change = [Path, unknown];

/** Each round gets past one more level of unions and pipes. */
const MAX_REVIVALS = 4;
/** Of the other formats zod takes more than the bus, such as the address a@b-.org or the offset +19:00. */
const SAME_FORMATS = ["uuid", "date", "ipv4"];
/** zod does not check these by their patterns, or does so with Unicode tables that the bus may lack. */
const INEXACT_PATTERNS = ["ipv6", "cidrv6", "emoji"];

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

interface Check {
  check?: string;
  format?: string;
  pattern?: RegExp;
  position?: number;
  /** A format of the application's own. */
  fn?: unknown;
}

function checksOf({ _zod: { def } }: z.$ZodTypes): Check[] {
  return [def, ...(def.checks ?? []).map((check) => check._zod.def)] as Check[];
}

/** Leaves out what would make the bus refuse a value that zod takes. */
function adjust(schema: z.$ZodTypes, json: z.JSONSchema.BaseSchema, path: Path): void {
  const { def } = schema._zod;
  const checks = checksOf(schema);
  // A default such as the time would make a new version of the schema at every start.
  delete json.default;
  if (def.type === "string" && (!SAME_FORMATS.includes(json.format ?? "") || checks.some(({ fn }) => fn))) {
    delete json.format;
  }
  if (def.type === "bigint") json.type = "integer";
  if (def.type === "date") Object.assign(json, { type: "string", format: "date-time" });
  if (["map", "set", "symbol", "nan", "function"].includes(def.type)) {
    throw new TypeError(`JSON cannot hold a ${def.type}, at #/${path.join("/")}`);
  }
  // JSON Schema has no flags, and the pattern for a position skips no line break.
  const inexact = checks
    .filter((it) => /[imsv]/.test(it.pattern?.flags ?? "") || it.position || INEXACT_PATTERNS.includes(it.format ?? ""))
    .map(({ pattern }) => pattern?.source);
  for (const part of [json, ...(json.allOf ?? [])]) {
    if (inexact.includes(part.pattern)) delete part.pattern;
    // zod allows for rounding errors.
    if (!Number.isInteger(part.multipleOf)) delete part.multipleOf;
  }
}

/** Whether zod changes a value before it checks it, as `trim`, `coerce`, `catch` and `preprocess` do. */
function repairs(schema: z.$ZodTypes): boolean {
  const { def } = schema._zod;
  if (def.type === "pipe") return def.in._zod.def.type === "transform";
  const overwrites = checksOf(schema).some(({ check }) => check === "overwrite");
  return overwrites || def.type === "catch" || ("coerce" in def && def.coerce === true);
}

/** What is published and stored: the schema's input. */
export function jsonSchema(schema: z.$ZodType): JsonObject {
  let isOneWay = false;
  const convert = (isSentAsGiven: boolean): JsonObject =>
    z.toJSONSchema(schema, {
      io: "input",
      unrepresentable: "any",
      override: ({ zodSchema, jsonSchema: json, path }) => {
        const { def } = zodSchema._zod;
        isOneWay ||= def.type === "pipe" && !("reverseTransform" in def);
        adjust(zodSchema, json, path);
        if (isSentAsGiven && path.length > 0 && repairs(zodSchema)) for (const key in json) delete json[key];
      },
    });
  const json = convert(false);
  // `encode` may then give the event as it came, before zod's repairs.
  return isOneWay ? convert(true) : json;
}
