// What a handler gets.
import type { output } from "zod/v4/core";
import { Reject } from "./errors.js";
import { type DataOp, type EventType, nameOf, type TypeOrName } from "./event-type.js";
import { isObject, type JsonObject } from "./json.js";
import { decode } from "./model.js";
import { withTraceContext } from "./trace.js";

export interface Metadata {
  eid: string;
  occurred_at: string;
  received_at: string;
  event_type: string;
  partition: string;
  version: string;
  published_by?: string;
  flow_id?: string;
  parent_eids?: string[];
  partition_compaction_key?: string;
  span_ctx?: Record<string, string>;
}

export interface Delivered<Name extends string = string> {
  eventType: Name;
  partition: string;
  offset: string;
  /** 1 the first time. A consumer counts only its own attempts. */
  attempt: number;
  /** Aborted at a stop, and when the event may go to someone else. A long handler may then give up by throwing. */
  signal: AbortSignal;
}

export interface Message<
  Event = JsonObject,
  Name extends string = string,
  Meta = Partial<Metadata>,
> extends Delivered<Name> {
  event: Event;
  metadata: Meta;
}

export interface Tombstone extends Delivered {
  /** The compaction key: bytes if it is not UTF-8. */
  key: string | Uint8Array;
}

/** For several event types this is a union, which `eventType` tells apart. */
export type MessageOf<Type extends TypeOrName> =
  Type extends EventType<infer Name, infer Schema, infer Kind>
    ? Message<output<Schema>, Name, Kind extends "undefined" ? Partial<Metadata> : Metadata> &
        (Kind extends "data" ? { dataOp: DataOp } : unknown)
    : Message<JsonObject, Type & string>;

/** It may be async. Returning means that the event is done. */
export type Handler<M> = (message: M) => unknown;

export interface Cursor {
  event_type: string;
  partition: string;
  offset: string;
}

export interface Received {
  cursor: Cursor;
  event: unknown;
}

/** Runs the user's handler on one event. Throws what that throws, or `Reject` if the event does not fit its schema. */
export type Dispatch = (received: Received, attempt: number, signal: AbortSignal) => Promise<void>;

export function placeOf({ event_type, partition, offset }: Cursor): string {
  return `the event at ${event_type}/${partition}/${offset}`;
}

async function contents(type: TypeOrName, json: JsonObject): Promise<{ event: unknown; dataOp?: unknown }> {
  if (typeof type === "string") return { event: json };
  if (type.category === "data") return { event: await decode(type.schema, json.data), dataOp: json.data_op };
  const { metadata: _, ...own } = json;
  return { event: await decode(type.schema, type.category === "business" ? own : json) };
}

export function dispatcher<M>(
  types: readonly TypeOrName[],
  handler: Handler<M>,
  onTombstone?: Handler<Tombstone>,
): Dispatch {
  if (typeof handler !== "function") throw new TypeError("the handler must be a function");
  const byName = new Map<unknown, TypeOrName>(types.map((type) => [nameOf(type), type]));
  return async ({ cursor, event }, attempt, signal) => {
    if (!isObject(event)) throw new Reject("The event is not a JSON object");
    // A copy, so that a handler that changes it and then fails gets the original again.
    const json = structuredClone(event);
    const metadata = isObject(json.metadata) ? json.metadata : {};
    // The cursor of a replayed dead letter names a system event type.
    const type =
      byName.get(cursor.event_type) ?? byName.get(metadata.event_type) ?? (types.length === 1 ? types[0] : undefined);
    if (type === undefined) throw new Reject("The event does not say which type it has");
    const delivered = { eventType: nameOf(type), partition: cursor.partition, offset: cursor.offset, attempt, signal };
    await withTraceContext(isObject(metadata.span_ctx) ? metadata.span_ctx : undefined, async () => {
      if (!onTombstone || metadata.is_tombstone !== true) {
        return handler({ ...(await contents(type, json)), metadata, ...delivered } as M);
      }
      const { partition_compaction_key: text, partition_compaction_key_base64: bytes = "" } = metadata;
      return onTombstone({ key: typeof text === "string" ? text : Buffer.from(String(bytes), "base64"), ...delivered });
    });
  };
}
