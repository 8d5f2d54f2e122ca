import type { $ZodType, output } from "zod/v4/core";
import { checkOptions } from "./options.js";

export type Category = "business" | "data" | "undefined";

/** Created, updated, deleted, or a snapshot. */
export type DataOp = "C" | "U" | "D" | "S";

type Field<Event> = Event extends unknown ? keyof Event & string : never;

export interface EventTypeOptions<Name extends string = string, Kind extends Category = Category> {
  /** By default `business`. In the category `data`, the schema describes the member `data`. */
  category?: Kind;
  /** Fields, or dotted paths, whose values choose the partition. Events that agree in them keep their order. */
  partitionKey?: readonly (Name | `${Name}.${string}`)[];
  /** By default 1. */
  partitions?: number;
  /** Makes the type compacted, by this field. */
  compactionKey?: Name;
  /** Further fields of the definition, such as `authorization`, as the API spells them. */
  settings?: Record<string, unknown>;
}

export interface EventType<
  Name extends string = string,
  Schema extends $ZodType = $ZodType,
  Kind extends Category = Category,
> extends Readonly<EventTypeOptions> {
  readonly name: Name;
  readonly schema: Schema;
  readonly category: Kind;
}

/** An event type, or only its name for untyped JSON. */
export type TypeOrName = EventType | string;

/** Gives a name and a zod schema to an event type. It makes no request. */
export function eventType<const Name extends string, Schema extends $ZodType, Kind extends Category = "business">(
  name: Name,
  schema: Schema,
  options: EventTypeOptions<Field<Schema["_zod"]["input"]> | Field<output<Schema>>, Kind> = {},
): EventType<Name, Schema, Kind> {
  if (!schema?._zod) throw new TypeError(`the schema of ${name} must be from zod 4`);
  checkOptions("eventType", options);
  return { ...options, name, schema, category: options.category ?? ("business" as Kind) };
}

export function nameOf(type: TypeOrName): string {
  return typeof type === "string" ? type : type.name;
}
