// The diagnosis of states that take minutes or days to reach on a bus.

import { expect, test } from "./fixtures.js";

/** @type {(lag: number, age: number, offset: string, stream?: string, more?: object) => object} */
const at = (lag, age, offset, stream = "a", more = {}) => ({ unconsumed_events: lag, consumer_lag_seconds: age, offset, stream_id: stream, ...more });

const failure = { at: "2026-01-15T09:00:00Z", cause: "it answered 500", attempt: 2, cursor: { event_type: "t", partition: "0", offset: "5" } };
const queue = (/** @type {number} */ leased_events) => ({ mode: "queue", open_events: 9, leased_events });
const webhook = { mode: "webhook", open_events: 9, leased_events: 0, last_failure: failure };

/**
 * What it must say; the partitions, every 15 seconds; and the delivery's stats.
 * @type {[RegExp, object[][], object?][]}
 */
const CASES = [
  [/^good Caught up/, [[at(0, 0, "1")]]],
  [/^plain Idle/, [[at(0, 0, "1", "")]]],
  [/^good Keeping up/, [[at(3, 10, "1")], [at(9, 25, "1")]]],
  [/^warn Behind.*Watching/, [[at(9, 600, "1")]]],
  [/^warn Falling behind.* 40 more than 15 s ago/, [[at(100, 600, "1")], [at(140, 610, "2")]]],
  [/^info Catching up.*about 1 min\./, [[at(100, 600, "1")], [at(80, 500, "2")]]],
  [/^bad Connected, but not committing: Partition 1 has.*hangs/, [[at(5, 1, "1"), at(9, 600, "1")], [at(5, 1, "2"), at(9, 615, "1")]]],
  [/^bad Connected, but not committing.*come and go[^|]*$/, [[at(9, 600, "1")], [at(9, 615, "1", "b")], [at(9, 630, "1", "")]]],
  [/^bad No consumer connected/, [[at(9, 600, "1")], [at(9, 615, "1", "")]]],
  [/^bad Partitions not read: No stream holds partition 1\./, [[at(0, 0, "1"), at(9, 600, "1", "")]]],
  [/^warn Events lost to retention: 7 events.*\| good Caught up/, [[at(0, 0, "1", "a", { lost_events: 7 })]]],
  [/^warn Filter failures.*2 events.*4: no key/, [[at(0, 0, "1", "a", { filter_failures: 2, last_filter_failure: "4: no key" })]]],
  [/^bad No worker/, [[at(9, 600, "1", "")]], queue(0)],
  [/^good Caught up: 9 events put off/, [[at(9, 0, "1", "")], [at(9, 0, "1", "")]], { ...queue(0), waiting_events: 9 }],
  [/^good Keeping up/, [[at(9, 2, "1", "")]], queue(3)],
  [/^warn Events not acknowledged/, [[at(9, 600, "1", "")], [at(9, 615, "1", "")]], queue(3)],
  [/^bad Webhook failing.*Attempt 2.*it answered 500\./, [[at(9, 2, "4", "")]], webhook],
  [/^good Keeping up/, [[at(9, 2, "5", "")]], webhook],
  [/^bad Webhook stalled/, [[at(9, 600, "5", "")], [at(9, 615, "5", "")]], webhook],
];

test("each state gets its diagnosis", async ({ page, open }) => {
  await open("/subscriptions");
  const said = await page.evaluate(async (cases) => {
    const load = (/** @type {string} */ name) => import(new URL(`subscriptions/${name}.js`, location.href).href);
    const [{ diagnose }, { extended, NO_HISTORY }] = await Promise.all([load("diagnosis"), load("history")]);
    return cases.map(({ moments, delivery }) => {
      const observations = moments.map((partitions, step) => ({
        at: step * 15_000,
        delivery,
        partitions: partitions.map((one, n) => ({ name: `partition ${n}`, event_type: "t", partition: String(n), ...one })),
      }));
      const evidence = { subscription: { delivery }, now: observations.at(-1), history: observations.reduce(extended, NO_HISTORY), letters: null };
      return diagnose(evidence).map((/** @type {any} */ { tone, state, text }) => `${tone} ${state}: ${text}`).join(" | ");
    });
  }, CASES.map(([, moments, delivery]) => ({ moments, delivery })));
  for (const [index, [expected]] of CASES.entries()) expect.soft(said[index]).toMatch(expected);
});
