// What the API says of a subscription at one moment.

import { ApiError, get, path } from "../lib/api.js";

const REDRIVE = "nakadi.dead.letter.redrive";
const POLICY = "nakadi.zalando.org/subscription-unprocessable-event-policy";

/**
 * @typedef {{ event_type: string, partition: string, offset: string }} Cursor
 * @typedef {{ at: string, cause: string, status?: number, cursor: Cursor, attempt: number }} Failure
 * @typedef {{ open_events: number, leased_events: number, waiting_events?: number, principal?: string, paused?: string, last_failure?: Failure }} Delivery
 * @typedef {{ waiting: number, more: boolean }} Letters Those not replayed among the oldest, and whether others follow.
 * @typedef {{ at: number, partitions: Partition[], delivery?: Delivery }} Observation
 */

/**
 * @typedef {object} Subscription
 * @property {string} id
 * @property {string} owning_application
 * @property {string} consumer_group
 * @property {string[]} event_types
 * @property {"begin" | "end" | "cursors"} read_from
 * @property {string} [read_from_time]
 * @property {Cursor[]} initial_cursors
 * @property {string} [filter]
 * @property {{ mode: "stream" | "queue" | "webhook", url?: string, max_attempts?: number }} [delivery]
 * @property {Record<string, string>} [annotations]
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

/** @type {(subscription: Subscription) => boolean} */
export const parksEvents = (subscription) =>
  modeOf(subscription) !== "stream" || subscription.annotations?.[POLICY] === "DEAD_LETTER_QUEUE";

/** @type {(place: { event_type: string, partition: string }) => string} */
export const keyOf = (place) => `${place.event_type}/${place.partition}`;

/** @type {(partition: Partition) => number} */
export const lagOf = (partition) => partition.unconsumed_events ?? 0;

/** @type {(partition: Partition) => number} */
export const ageOf = (partition) => (partition.consumer_lag_seconds ?? 0) * 1000;

/** @type {<Item>(items: Item[], measure: (item: Item) => number | undefined) => number} */
export const total = (items, measure) => items.reduce((sum, item) => sum + (measure(item) ?? 0), 0);

/** @type {(partitions: Partition[]) => number} */
export const oldestAge = (partitions) => partitions.reduce((most, one) => Math.max(most, ageOf(one)), 0);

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
  const cursors = await get(`${route}/cursors`, { signal });
  const offsets = new Map(cursors.items.map((cursor) => [keyOf(cursor), cursor.offset]));
  const partitions = stats.items.flatMap(({ event_type, partitions }) =>
    partitions
      .map((one) => ({ ...one, event_type }))
      .map((one) => ({ ...one, name: nameOf(subscription, one), offset: offsets.get(keyOf(one)) }))
      .sort((a, b) => Number(a.partition) - Number(b.partition)),
  );
  return { at: Date.now(), partitions, delivery: stats.delivery };
}

/**
 * The API has no count of dead letters, so this looks at the oldest.
 * @param {Subscription} subscription
 * @param {number} limit
 * @param {AbortSignal} signal
 * @returns {Promise<Letters | null>} Null if the caller may not see them.
 */
export async function countLetters(subscription, limit, signal) {
  try {
    /** @type {{ items: { replayed_at?: string }[], _links: { next?: unknown } }} */
    const page = await get(`${routeOf(subscription)}/dead-letters`, { query: { limit }, signal });
    return { waiting: page.items.filter((letter) => !letter.replayed_at).length, more: Boolean(page._links.next) };
  } catch (error) {
    if (error instanceof ApiError && error.status === 403) return null;
    throw error;
  }
}
