// A subscription's definition, and what its stats say of each partition.

import { ApiError, get, path } from "../lib/api.js";

const REDRIVE = "nakadi.dead.letter.redrive";

/**
 * @typedef {{ event_type: string, partition: string, offset: string }} Cursor
 * @typedef {{ open_events: number, leased_events: number, principal?: string, paused?: string }} Delivery
 * @typedef {{ partitions: Partition[], delivery?: Delivery }} Observation
 */

/**
 * @typedef {object} Subscription
 * @property {string} id
 * @property {string} owning_application
 * @property {string} consumer_group
 * @property {string[]} event_types
 * @property {"begin" | "end" | "cursors"} read_from
 * @property {string} [read_from_time]
 * @property {string} [filter]
 * @property {{ mode: "stream" | "queue" | "webhook", url?: string, max_attempts?: number, batch_limit?: number }} [delivery]
 * @property {string} created_at
 */

/**
 * A partition's stats, with its cursor.
 * @typedef {object} Partition
 * @property {string} name For people, and unique within the subscription.
 * @property {string} event_type
 * @property {string} partition
 * @property {string} state
 * @property {string} stream_id
 * @property {string} [assignment_type]
 * @property {string} [offset] Absent until the start is fixed, and for replayed dead letters.
 * @property {number} [unconsumed_events]
 * @property {number} [consumer_lag_seconds]
 * @property {number} [lost_events]
 * @property {number} [filter_failures]
 * @property {string} [last_filter_failure]
 * @property {number} [invalid_records]
 * @property {string} [last_invalid_record]
 */

/** @type {(subscription: Subscription) => string} */
export const routeOf = (subscription) => path`/subscriptions/${subscription.id}`;

/** @type {(subscription: Subscription) => "stream" | "queue" | "webhook"} */
export const modeOf = (subscription) => subscription.delivery?.mode ?? "stream";

/** @type {(place: { event_type: string, partition: string }) => string} */
export const keyOf = (place) => `${place.event_type}/${place.partition}`;

/** @type {(partition: Partition) => number} */
export const lagOf = (partition) => partition.unconsumed_events ?? 0;

/** @type {(partition: Partition) => number} */
export const ageOf = (partition) => (partition.consumer_lag_seconds ?? 0) * 1000;

/** @type {(partition: Partition) => boolean} */
export const isStarted = (partition) => partition.unconsumed_events !== undefined;

/**
 * @param {Subscription} subscription
 * @param {{ event_type: string, partition: string }} place
 * @returns {string}
 */
export function nameOf(subscription, place) {
  if (!subscription.event_types.includes(place.event_type) && place.event_type === REDRIVE) return "replayed dead letters";
  return `${subscription.event_types.length > 1 ? `${place.event_type} ` : ""}partition ${place.partition}`;
}

/**
 * @param {Subscription} subscription
 * @param {AbortSignal} signal
 * @returns {Promise<Observation>}
 */
export async function observe(subscription, signal) {
  const route = routeOf(subscription);
  /** @type {{ items: { event_type: string, partitions: Partition[] }[], delivery?: Delivery }} */
  const stats = await get(`${route}/stats`, { query: { show_time_lag: true }, signal });
  /** @type {{ items: Cursor[] }} */
  const cursors = await get(`${route}/cursors`, { signal }).catch((error) => {
    // The blacklist hides the cursors, and not the stats.
    if (error instanceof ApiError && error.status === 403) return { items: [] };
    throw error;
  });
  const offsets = new Map(cursors.items.map((cursor) => [keyOf(cursor), cursor.offset]));
  const partitions = stats.items.flatMap(({ event_type, partitions }) =>
    partitions
      .map((one) => ({ ...one, event_type }))
      .map((one) => ({ ...one, name: nameOf(subscription, one), offset: offsets.get(keyOf(one)) }))
      .sort((a, b) => Number(a.partition) - Number(b.partition)),
  );
  return { partitions, delivery: stats.delivery };
}
