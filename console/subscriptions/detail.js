// One subscription: what is wrong with it, above its tabs.

import { ApiError, get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { repeat } from "../lib/tasks.js";
import { empty, failure, heading, tabs } from "../lib/ui.js";
import deadLetters from "./dead-letters.js";
import { diagnose } from "./diagnosis.js";
import { extended, histories, keep, NO_HISTORY } from "./history.js";
import { countLetters, modeOf, observe, routeOf } from "./observe.js";
import overview from "./overview.js";
import { redraw, typeLinks } from "./parts.js";
import rewind from "./rewind.js";

const SAMPLE_MS = 3000;
/** Counting fetches the letters' events, so it is done less often. */
const COUNT_LETTERS_MS = 30_000;
const LETTERS_LOOKED_AT = 100;
const TITLES = { overview: "Overview", "dead-letters": "Dead letters", rewind: "Rewind" };

/**
 * @typedef {import("./diagnosis.js").Evidence & { findings: import("./diagnosis.js").Finding[] }} State
 * @typedef {object} Watched What a tab is given.
 * @property {import("./observe.js").Subscription} subscription
 * @property {(listener: (state: State) => void) => void} onSample
 * @property {() => Promise<void>} refresh For after a change. It never fails.
 */

/**
 * @param {import("../lib/ui.js").Context} context
 * @returns {Promise<import("../lib/dom.js").Child>}
 */
export default async function detail(context) {
  const [id = "", tab = "overview"] = context.params;
  const { signal } = context;
  /** @type {import("./observe.js").Subscription} */
  const subscription = await get(path`/subscriptions/${id}`, { signal });
  const base = `#${routeOf(subscription)}`;
  const trouble = h("div", { class: "subs-slot" });
  const diagnosis = h("section", { class: "subs-diagnosis subs-slot", "aria-label": "Diagnosis" });
  // Only the verdict is read out, since the numbers change with every sample.
  const verdict = h("p", { class: "hidden-label", role: "status" });
  /** @type {((state: State) => void)[]} */
  const listeners = [];
  let history = histories().get(subscription.id) ?? NO_HISTORY;
  /** @type {import("./observe.js").Letters | null} */
  let letters = null;
  let [countedAt, turn] = [0, 0];

  async function sample() {
    const mine = ++turn;
    const isDue = Date.now() - countedAt >= COUNT_LETTERS_MS;
    const [now, counted] = await Promise.all([observe(subscription, signal), isDue ? countLetters(subscription, LETTERS_LOOKED_AT, signal) : letters]);
    if (mine !== turn) return;
    if (isDue) [letters, countedAt] = [counted, now.at];
    history = extended(history, now);
    keep(subscription.id, history);
    const evidence = { subscription, now, history, letters };
    const findings = diagnose(evidence);
    fill(trouble);
    redraw(diagnosis, findings.map((finding) => findingBox(finding, base, tab)));
    redraw(verdict, `State: ${findings[0].state}`);
    for (const listener of listeners) listener({ ...evidence, findings });
  }

  /** @type {(error: unknown) => void} */
  function failed(error) {
    const last = history.samples.at(-1);
    const isStale = last && diagnosis.hasChildNodes() && !(error instanceof ApiError && error.status === 404);
    if (!isStale) fill(diagnosis);
    const box = failure(error);
    if (isStale) box.append(`What follows is from ${time(last.at)}. Trying again…`);
    redraw(trouble, box);
  }

  /** @type {Watched} */
  const watched = {
    subscription,
    onSample: (listener) => listeners.push(listener),
    refresh: () => {
      countedAt = 0;
      return sample().catch(failed);
    },
  };
  const view = new Map(Object.entries({ overview, "dead-letters": deadLetters, rewind })).get(tab);
  const content = view ? view(context, watched) : empty("There is no such tab.");
  await watched.refresh();
  repeat(SAMPLE_MS, signal, sample, failed);
  const source = { stream: "Read as a stream from ", queue: "A work queue of ", webhook: "A webhook for " }[modeOf(subscription)];
  const title = `${subscription.owning_application} / ${subscription.consumer_group}`;
  return [heading(title, [source, typeLinks(subscription.event_types, 30)]), trouble, verdict, diagnosis, tabs(base, TITLES, tab), content];
}

/** @type {(finding: import("./diagnosis.js").Finding, base: string, tab: string) => HTMLElement} */
function findingBox(finding, base, tab) {
  const link = finding.tab && finding.tab !== tab && [" ", h("a", { href: `${base}/${finding.tab}` }, "See them")];
  return h("div", { class: `notice ${finding.tone}` }, h("strong", {}, finding.state), h("p", {}, finding.text, link));
}
