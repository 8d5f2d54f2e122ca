// An event or a tombstone as a producer holds it. It is serialized at `send`, so later changes do not reach it.
import { randomUUID } from "node:crypto";
import type { DataOp, TypeOrName } from "./event-type.js";
import { isObject, type JsonObject, stringify } from "./json.js";
import { encode } from "./model.js";
import { currentTraceContext } from "./trace.js";

/** What a publisher may set in `metadata`. */
export interface OutgoingMetadata {
  eid?: string;
  occurred_at?: string | Date;
  parent_eids?: readonly string[];
  flow_id?: string;
  partition?: string;
  partition_compaction_key?: string;
  span_ctx?: Record<string, string>;
}

export interface SendOptions {
  metadata?: OutgoingMetadata;
  /** For a typed event of the category `data`. By default `C`. */
  dataOp?: DataOp;
}

export class Outgoing {
  readonly bytes: number;
  readonly #rest: string;
  // Both are kept, since the category of a type that is known by name is looked up later.
  readonly #given: string | undefined;
  readonly #filled: string;

  constructor(
    readonly route: "events" | "deleted-events",
    { metadata, ...rest }: JsonObject,
    added: OutgoingMetadata | undefined,
  ) {
    const given = added ? { ...(metadata as object), ...added } : metadata;
    const { eid, occurred_at, span_ctx, ...others } = isObject(given) ? given : ({} as JsonObject);
    const filled = {
      eid: eid ?? randomUUID(),
      occurred_at: occurred_at ?? new Date(),
      span_ctx: span_ctx ?? currentTraceContext(),
      ...others,
    };
    this.#rest = stringify(rest);
    this.#given = given === undefined ? undefined : stringify(given);
    // Metadata that is no object goes as it is, for the bus to refuse.
    this.#filled = isObject(given) || this.#given === undefined ? stringify(filled) : this.#given;
    this.bytes = Buffer.byteLength(this.#rest) + Buffer.byteLength(this.#filled) + '"metadata":,,'.length;
  }

  json(fillsMetadata: boolean): string {
    const metadata = fillsMetadata ? this.#filled : this.#given;
    if (metadata === undefined) return this.#rest;
    return `{"metadata":${metadata}${this.#rest === "{}" ? "" : ","}${this.#rest.slice(1)}`;
  }
}

function keyAt(json: JsonObject, field: string): string {
  const key = json[field];
  if (["string", "number", "bigint"].includes(typeof key)) return String(key);
  throw new TypeError(`the compaction key ${field} must be a string or a number`);
}

export function outgoingEvent(type: TypeOrName, event: unknown, { metadata, dataOp = "C" }: SendOptions): Outgoing {
  const json = typeof type === "string" ? event : encode(type.schema, event);
  if (!isObject(json)) throw new TypeError("an event must be an object");
  if (typeof type === "string") return new Outgoing("events", json, metadata);
  const field = type.compactionKey;
  const keyed = field === undefined ? metadata : { partition_compaction_key: keyAt(json, field), ...metadata };
  return new Outgoing(
    "events",
    type.category === "data" ? { data_op: dataOp, data_type: type.name, data: json } : json,
    keyed,
  );
}

export function outgoingTombstone(type: TypeOrName, key: string, fields: JsonObject): Outgoing {
  const isData = typeof type !== "string" && type.category === "data";
  return new Outgoing("deleted-events", isData ? { data: fields } : fields, { partition_compaction_key: key });
}
