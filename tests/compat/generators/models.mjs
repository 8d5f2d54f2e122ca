// An order in zod and in TypeBox. Reads events as a JSON array, and prints the schema and each verdict.

import { readFileSync } from "node:fs";
import { FormatRegistry, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { z } from "zod";

const DECIMAL = /^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$/;

function inZod() {
  const part = z.object({
    name: z.string(),
    get parts() {
      return z.array(part);
    },
  });
  const order = z.object({
    id: z.uuid(),
    at: z.iso.datetime({ offset: true }),
    count: z.int().positive(),
    price: z.string().regex(DECIMAL),
    state: z.enum(["open", "paid"]),
    note: z.string().max(3).nullable().optional(),
    pet: z.discriminatedUnion("kind", [z.object({ kind: z.literal("cat"), lives: z.int() }), z.object({ kind: z.literal("dog"), barks: z.boolean() })]),
    point: z.tuple([z.number(), z.string()]),
    tags: z.array(z.string()).min(1),
    stock: z.record(z.string(), z.int()),
    free: z.unknown().optional(),
    part,
    mail: z.email().optional(),
  });
  return { schema: z.toJSONSchema(order, { io: "input" }), accepts: (event) => order.safeParse(event).success };
}

function inTypeBox() {
  FormatRegistry.Set("uuid", (text) => z.uuid().safeParse(text).success);
  FormatRegistry.Set("date-time", (text) => z.iso.datetime({ offset: true }).safeParse(text).success);
  const order = Type.Intersect([
    Type.Object({
      id: Type.String({ format: "uuid" }),
      at: Type.String({ format: "date-time" }),
      count: Type.Integer({ exclusiveMinimum: 0 }),
      price: Type.String({ pattern: DECIMAL.source }),
      state: Type.Union([Type.Literal("open"), Type.Literal("paid")]),
      note: Type.Optional(Type.Union([Type.String({ maxLength: 3 }), Type.Null()])),
    }),
    Type.Object({
      pet: Type.Union([Type.Object({ kind: Type.Literal("cat"), lives: Type.Integer() }), Type.Object({ kind: Type.Literal("dog"), barks: Type.Boolean() })]),
      point: Type.Tuple([Type.Number(), Type.String()]),
      tags: Type.Array(Type.String(), { minItems: 1 }),
      stock: Type.Record(Type.String(), Type.Integer()),
      free: Type.Optional(Type.Unknown()),
      part: Type.Recursive((self) => Type.Object({ name: Type.String(), parts: Type.Array(self) }), { $id: "Part" }),
      mail: Type.Optional(Type.String()),
    }),
  ]);
  return { schema: order, accepts: (event) => Value.Check(order, event) };
}

const { schema, accepts } = { zod: inZod, typebox: inTypeBox }[process.argv[2]]();
console.log(JSON.stringify({ schema, verdicts: JSON.parse(readFileSync(0, "utf8")).map(accepts) }));
