import { isDeepStrictEqual } from "node:util";
import { hasStatus, RioniError } from "./errors.js";
import { type Http, path } from "./http.js";
import type { JsonObject } from "./json.js";

export interface NewSubscription {
  /** With the group and the event types, it identifies the subscription that replicas share. */
  owner: string;
  /** By default `default`. */
  group?: string | undefined;
  /** Where a new subscription starts. By default `end`. */
  start?: "begin" | "end" | Date | undefined;
  /** A CEL expression over `event`. */
  filter?: string | undefined;
  /** Further members of a new subscription, such as `authorization`, as the API spells them. */
  settings?: Record<string, unknown> | undefined;
  id?: never;
}

export interface ExistingSubscription {
  id: string;
  owner?: never;
}

/** The settings of a new queue. */
export interface Delivery {
  ordering?: "none" | "key";
  orderingKey?: string;
  maxAttempts?: number | undefined;
  leaseSeconds?: number | undefined;
  maxOpenEvents?: number;
  minBackoffMs?: number;
  maxBackoffMs?: number;
  notBefore?: string;
  delaySeconds?: number;
}

export interface Subscription {
  id: string;
  event_types: string[];
  authorization?: unknown;
  delivery?: { mode: string; lease_seconds?: number; min_backoff_ms?: number | null; max_backoff_ms?: number | null };
}

export function queueSettings(delivery: Delivery = {}): JsonObject {
  const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return {
    ...Object.fromEntries(Object.entries(delivery).map(([name, value]) => [snakeCase(name), value])),
    mode: "queue",
  };
}

/** Creates or finds a subscription: a queue if there is a `delivery`. */
export async function subscribe(
  http: Http,
  names: string[],
  options: NewSubscription | ExistingSubscription,
  delivery: JsonObject | undefined,
  signal: AbortSignal,
): Promise<Subscription> {
  const reply = await http.call<Subscription>(
    options.id === undefined
      ? {
          method: "POST",
          path: "/subscriptions",
          body: {
            owning_application: options.owner,
            consumer_group: options.group,
            event_types: names,
            read_from: options.start instanceof Date ? options.start.toISOString() : options.start,
            filter: options.filter,
            delivery,
            ...options.settings,
          },
          signal,
        }
      : { method: "GET", path: path`/subscriptions/${options.id}`, signal },
  );
  // Such as a filter that names no field of the schema, and so would skip every event.
  http.logWarnings(reply);
  const { status, body: subscription } = reply;

  const { id, event_types: stored } = subscription;
  const [mode, wanted] = [subscription.delivery?.mode ?? "stream", delivery ? "queue" : "stream"];
  if (mode !== wanted) throw new RioniError(`the subscription ${id} has the delivery mode ${mode}, not ${wanted}`);
  if (stored.some((name) => !names.includes(name)) || names.some((name) => !stored.includes(name))) {
    throw new RioniError(`the subscription ${id} reads ${stored.join(", ")}, not ${names.join(", ")}`);
  }
  const authorization = options.id === undefined && options.settings?.authorization;
  if (authorization && status !== 201 && !isDeepStrictEqual(subscription.authorization, authorization)) {
    http.logger.warn(
      `rioni: the subscription ${id} exists without the given authorization. Set it with PUT /subscriptions/${id}`,
    );
  }
  if (!delivery && options.id === undefined) {
    // Fixes the start. Also for one that was found, since its creator may have died before this step.
    const request = { method: "PATCH", path: path`/subscriptions/${id}/cursors`, body: { items: [] }, signal } as const;
    await http
      .call(request, (error) => hasStatus(error, 409))
      .catch((error: unknown) => {
        if (status === 201 || !hasStatus(error, 403)) throw error;
      });
  }
  return subscription;
}
