// The server's word on how a subscription is doing, as the page shows it.

import { badge } from "../lib/ui.js";

/**
 * @typedef {import("../lib/ui.js").Tone} Tone
 * @typedef {{ event_type: string, partition: string }} Place
 * @typedef {{ state: string, cause: string, partitions?: Place[] }} Finding
 * @typedef {Finding & Figures} Health
 *
 * @typedef {object} Figures
 * @property {Finding[]} [also]
 * @property {string} measured_at
 * @property {number} [unconsumed_events]
 * @property {number} [oldest_waiting_seconds]
 * @property {number} [deferred_events]
 * @property {number} [dead_letters]
 * @property {string} [last_commit_at]
 * @property {string} [last_asked_at]
 *
 * @typedef {object} Report
 * @property {Health} health
 * @property {(Place & { batch_limit?: number, last_commit_at?: string })[]} partitions
 * @property {{ at: string, unconsumed_events: number }[]} history
 */

/** @type {Map<string, [title: string, tone: Tone]>} The worst first. */
export const STATES = new Map([
  ["failing", ["Failing", "bad"]],
  ["stalled", ["Stalled", "bad"]],
  ["paused", ["Paused", "warn"]],
  ["unattended", ["Unattended", "warn"]],
  ["dead_letters", ["Dead letters", "warn"]],
  ["missed_events", ["Missed events", "warn"]],
  ["behind", ["Behind", "warn"]],
  ["not_checked", ["Not checked", "info"]],
  ["working", ["Working", "good"]],
  ["caught_up", ["Caught up", "good"]],
  ["idle", ["Idle", "plain"]],
  ["not_started", ["Not started", "plain"]],
]);

/** @type {(state: string) => string} */
export const titleOf = (state) => STATES.get(state)?.[0] ?? state;

/** @type {(state: string) => Tone} */
export const toneOf = (state) => STATES.get(state)?.[1] ?? "warn";

/** @type {(health: Health) => HTMLElement} */
export const stateBadge = ({ state }) => badge(toneOf(state), titleOf(state));

/** @type {(health: Health) => Finding[]} */
export const findingsOf = (health) => [health, ...(health.also ?? [])];
