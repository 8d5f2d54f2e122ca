// Says in plain words what is wrong with a subscription. Nothing here touches the page, the network or the clock.

import { count, duration, number, time } from "../lib/format.js";
import { ageOf, keyOf, lagOf, modeOf, oldestAge, total } from "./observe.js";

/** A healthy stream may hold a batch back for 30 seconds, and has 60 to commit it. */
const OLD_MS = 60_000;
/** How long a cursor or a trend is watched before anything is said of it. */
const WATCH_MS = 10_000;
const TREND_MS = 120_000;
/** @type {Finding["tone"][]} */
const WORST_FIRST = ["bad", "warn", "info", "plain", "good"];

/**
 * @typedef {import("./observe.js").Partition} Partition
 * @typedef {object} Finding
 * @property {import("../lib/ui.js").Tone} tone
 * @property {string} state In two or three words.
 * @property {string} text What was seen, and what to do.
 * @property {Partition[]} [partitions] Those at fault.
 * @property {string} [tab] Where to go on.
 *
 * @typedef {object} Evidence
 * @property {import("./observe.js").Subscription} subscription
 * @property {import("./observe.js").Observation} now
 * @property {import("./history.js").History} history With `now` in it.
 * @property {import("./observe.js").Letters | null} letters
 */

/** @type {(finding: Finding) => number} */
export const rank = (finding) => WORST_FIRST.indexOf(finding.tone);

/**
 * @param {Evidence} evidence
 * @returns {[Finding, ...Finding[]]} The worst first.
 */
export function diagnose(evidence) {
  const causes = ofPutOff(evidence) ?? { stream: ofStreams, queue: ofQueue, webhook: ofWebhook }[modeOf(evidence.subscription)](evidence);
  const all = [...(causes.length ? causes : [ofPace(evidence)]), ...ofMissedEvents(evidence)];
  return /** @type {[Finding, ...Finding[]]} */ (all.sort((a, b) => rank(a) - rank(b)));
}

/**
 * The last failure stays in the stats for ever, so it counts only while its event is still waiting.
 * @param {import("./observe.js").Observation} now
 * @returns {Partition | undefined}
 */
export function failingPartition({ partitions, delivery }) {
  const failed = delivery?.last_failure?.cursor;
  if (!failed || !delivery.open_events) return undefined;
  return partitions.find((one) => keyOf(one) === keyOf(failed) && lagOf(one) > 0 && (one.offset ?? "") < failed.offset);
}

/**
 * Events whose time has not come hold the cursor back, and are no fault.
 * @type {(evidence: Evidence) => Finding[] | undefined}
 */
function ofPutOff({ now: { partitions, delivery } }) {
  const putOff = delivery?.waiting_events;
  if (!putOff || delivery.paused || putOff < total(partitions, lagOf) || oldestAge(partitions) > 0) return undefined;
  return [{ tone: "good", state: "Caught up", text: `${count(putOff, "event")} put off until later.` }];
}

/** @type {(evidence: Evidence) => Finding[]} */
function ofStreams(evidence) {
  const { partitions } = evidence.now;
  if (!partitions.some(isStarted)) {
    const text = "No consumer has connected yet. The first one fixes where the subscription starts, so it has no lag until then.";
    return [{ tone: "plain", state: "Never read", text }];
  }
  const waiting = partitions.filter(lagOf);
  const stuck = stuckOnes(evidence);
  const crashing = stuck.filter((one) => (evidence.history.still[keyOf(one)]?.streams.length ?? 0) > 1);
  const held = stuck.filter((one) => one.stream_id || crashing.includes(one));
  const unheld = waiting.filter((one) => !one.stream_id && !held.includes(one));
  /** @type {Finding[]} */
  const findings = [];
  if (held.length) {
    const cause = crashing.length
      ? "Streams come and go at the same position, so the consumer probably fails on the next event."
      : "The consumer probably hangs, or fails on the next event.";
    const text = `${standstill(evidence, held)} ${cause}`;
    findings.push({ tone: "bad", state: "Connected, but not committing", text, partitions: held });
  }
  if (partitions.some((one) => one.stream_id)) {
    if (unheld.length) {
      const text = `No stream holds ${named(unheld)}. ${backlog(unheld)} Streams that claim partitions get no others.`;
      findings.push({ tone: oldestAge(unheld) < OLD_MS ? "warn" : "bad", state: "Partitions not read", text, partitions: unheld });
    }
  } else if (unheld.length) {
    const text = `${backlog(unheld)} Check that the consumer runs, reaches the bus and may read.`;
    findings.push({ tone: "bad", state: "No consumer connected", text, partitions: unheld });
  } else if (!waiting.length) {
    findings.push({ tone: "plain", state: "Idle", text: "No consumer is connected, and no event is waiting." });
  }
  return findings;
}

/** @type {(evidence: Evidence) => Finding[]} */
function ofQueue(evidence) {
  const { partitions, delivery } = evidence.now;
  const waiting = partitions.filter(lagOf);
  const stuck = stuckOnes(evidence);
  if (waiting.length && !delivery?.leased_events) {
    // A busy worker also holds nothing between two calls.
    const isBrief = oldestAge(waiting) < OLD_MS && !stuck.length;
    const text = `No worker holds an event. ${backlog(waiting)} Check that workers run and may read, and do not release what they get.`;
    return [{ tone: isBrief ? "warn" : "bad", state: "No worker", text, partitions: waiting }];
  }
  if (!stuck.length) return [];
  const text = `Workers hold ${count(delivery?.leased_events ?? 0, "event")}. ${standstill(evidence, stuck)}`;
  return [{ tone: "warn", state: "Events not acknowledged", text, partitions: stuck }];
}

/** @type {(evidence: Evidence) => Finding[]} */
function ofWebhook(evidence) {
  const { partitions, delivery } = evidence.now;
  const [failure, failing] = [delivery?.last_failure, failingPartition(evidence.now)];
  const last = failure ? ` Attempt ${number(failure.attempt)} failed at ${time(failure.at)}: ${failure.cause}.` : "";
  if (delivery?.paused) {
    const text = `${sentence(delivery.paused)} ${backlog(partitions)}${failing ? last : ""}`;
    return [{ tone: "bad", state: "Webhook paused", text, partitions: failing && [failing] }];
  }
  if (failing) return [{ tone: "bad", state: "Webhook failing", text: backlog(partitions) + last, partitions: [failing] }];
  const stuck = stuckOnes(evidence);
  if (!stuck.length) return [];
  return [{ tone: "bad", state: "Webhook stalled", text: `${standstill(evidence, stuck)}${last}`, partitions: stuck }];
}

/** @type {(evidence: Evidence) => Finding} */
function ofPace({ now, history }) {
  const lag = total(now.partitions, lagOf);
  if (!lag) return { tone: "good", state: "Caught up", text: "No event is waiting." };
  const waiting = backlog(now.partitions);
  const isOld = oldestAge(now.partitions) >= OLD_MS;
  if (!isOld) return { tone: "good", state: "Keeping up", text: waiting };
  const first = history.samples.find((sample) => now.at - sample.at <= TREND_MS);
  const span = now.at - (first?.at ?? now.at);
  if (!first || span < WATCH_MS) return { tone: "warn", state: "Behind", text: `${waiting} Watching whether the cursors move…` };
  const growth = lag - total(Object.values(first.lag), Number);
  if (growth < 0) {
    const text = `${waiting} At the pace of the last ${duration(span)}, it needs about ${duration(Math.max((lag / -growth) * span, 1000))}.`;
    return { tone: "info", state: "Catching up", text };
  }
  if (!growth) return { tone: "warn", state: "Behind", text: `${waiting} Events are consumed only as fast as they come.` };
  const text = `${waiting} That is ${number(growth)} more than ${duration(span)} ago: events come faster than they are consumed.`;
  return { tone: "warn", state: "Falling behind", text };
}

/** @type {(evidence: Evidence) => Finding[]} */
function ofMissedEvents({ now, letters }) {
  /** @type {Finding[]} */
  const findings = [];
  const lost = now.partitions.filter((one) => one.lost_events);
  if (lost.length) {
    const amount = count(total(lost, (one) => one.lost_events), "event");
    const text = `${amount} of ${named(lost)} expired unconsumed, since the subscription began. A rewind cannot bring them back.`;
    findings.push({ tone: "warn", state: "Events lost to retention", text });
  }
  const failed = now.partitions.filter((one) => one.filter_failures);
  if (failed[0]) {
    const amount = count(total(failed, (one) => one.filter_failures), "event");
    const text = `The filter failed on ${amount}, which the consumer did not get. The last in ${failed[0].name} is ${failed[0].last_filter_failure}`;
    findings.push({ tone: "warn", state: "Filter failures", text });
  }
  const invalid = now.partitions.filter((one) => one.invalid_records);
  if (invalid[0]) {
    const amount = count(total(invalid, (one) => one.invalid_records), "invalid record");
    const text = `Passed over: ${amount}. The last in ${invalid[0].name} is ${invalid[0].last_invalid_record}`;
    findings.push({ tone: "warn", state: "Invalid records", text });
  }
  if (letters?.waiting) {
    const text = `Parked and not replayed: ${letters.more ? "at least " : ""}${count(letters.waiting, "event")}.`;
    findings.push({ tone: "warn", state: "Dead letters", text, tab: "dead-letters" });
  }
  return findings;
}

/** @type {(partition: Partition) => boolean} */
export const isStarted = (partition) => partition.unconsumed_events !== undefined;

/** @type {(evidence: Evidence, partition: Partition) => number} */
const stillFor = ({ now, history }, partition) => now.at - (history.still[keyOf(partition)]?.since ?? now.at);

/** @type {(evidence: Evidence) => Partition[]} */
const stuckOnes = (evidence) =>
  evidence.now.partitions.filter((one) => {
    const still = stillFor(evidence, one);
    // An event that was put off holds the cursor while all others go on.
    return still >= WATCH_MS && Math.max(evidence.now.delivery?.waiting_events ? 0 : still, ageOf(one)) >= OLD_MS;
  });

/** @type {(evidence: Evidence, stuck: Partition[]) => string} */
function standstill(evidence, stuck) {
  const least = stuck.reduce((least, one) => Math.min(least, stillFor(evidence, one)), Infinity);
  return sentence(`${named(stuck)} ${stuck.length > 1 ? "have" : "has"} not moved for at least ${duration(least)}, and ${backlog(stuck)}`);
}

/** @type {(partitions: Partition[]) => string} */
function backlog(partitions) {
  const [lag, age] = [total(partitions, lagOf), oldestAge(partitions)];
  if (!lag) return "No event is waiting.";
  return `${count(lag, "event")} ${lag === 1 ? "is" : "are"} waiting${age ? `, the oldest for ${duration(age)}` : ""}.`;
}

/** @type {(partitions: Partition[]) => string} */
const named = (partitions) => (partitions.length > 2 ? count(partitions.length, "partition") : partitions.map((one) => one.name).join(" and "));

/** @type {(text: string) => string} */
const sentence = (text) => text.replace(/^[a-z]+(?=:? )/, (word) => word.charAt(0).toUpperCase() + word.slice(1)).replace(/\.?$/, ".");
