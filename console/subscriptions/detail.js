// One subscription: what is wrong with it, above its tabs.

import { ApiError, get, path } from "../lib/api.js";
import { fill, h, redraw } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { empty, heading, notAllowed, tabs } from "../lib/ui.js";
import deadLetters from "./dead-letters.js";
import { findingsOf, titleOf, toneOf } from "./health.js";
import manage from "./manage.js";
import { modeOf, routeOf } from "./observe.js";
import overview from "./overview.js";
import { typeLinks } from "./parts.js";
import rewind from "./rewind.js";

const SAMPLE_MS = 3000;
const TABS = [
  { name: "overview", title: "Overview", needs: "view", view: overview },
  { name: "dead-letters", title: "Dead letters", needs: "read_dead_letters", view: deadLetters },
  { name: "rewind", title: "Rewind", needs: "reset", view: rewind },
  { name: "manage", title: "Manage", needs: "manage", view: manage },
];

/**
 * @typedef {import("./health.js").Report} Report
 * @typedef {object} Watched What a tab is given.
 * @property {import("./observe.js").Subscription} subscription
 * @property {(action: string) => boolean} may
 * @property {(listener: (report: Report, signal: AbortSignal) => unknown) => void} onSample If a listener fails, the page is not current.
 * @property {() => Promise<unknown>} refresh For after a change. It never fails.
 */

/**
 * @param {import("../lib/ui.js").Context} context
 * @returns {Promise<import("../lib/dom.js").Child>}
 */
export default async function detail(context) {
  const [id = "", tab = "overview"] = context.params;
  const [route, options] = [path`/subscriptions/${id}`, { signal: context.signal }];
  /** @type {[import("./observe.js").Subscription, import("../lib/api.js").Permissions]} */
  const [subscription, { allowed, refused }] = await Promise.all([get(route, options), get(`${route}/permissions`, options)]);
  const base = `#${routeOf(subscription)}`;
  const diagnosis = h("section", { class: "subs-diagnosis subs-slot fades", "aria-label": "Diagnosis" });
  // Only the verdict is read out, since the numbers change with every sample.
  const verdict = h("p", { class: "hidden-label", role: "status" });
  /** @type {Parameters<Watched["onSample"]>[0][]} */
  const listeners = [];

  const { warning, refresh } = live(SAMPLE_MS, context.signal, async (signal) => {
    /** @type {Report} */
    const report = await get(`${route}/health`, { signal }).catch((error) => {
      if (error instanceof ApiError && [403, 404].includes(error.status)) fill(diagnosis);
      throw error;
    });
    redraw(diagnosis, findingsOf(report.health).map((finding) => findingBox(finding, base, tab)));
    redraw(verdict, `State: ${titleOf(report.health.state)}`);
    await Promise.all(listeners.map((listener) => listener(report, signal)));
  });

  /** @type {Watched} */
  const watched = { subscription, refresh, may: (action) => allowed.includes(action), onSample: (listener) => listeners.push(listener) };
  const chosen = TABS.find(({ name }) => name === tab);
  const refusal = chosen && refused[chosen.needs];
  const content = refusal ? notAllowed(refusal) : (chosen?.view(context, watched) ?? empty("There is no such tab."));
  if (watched.may("view")) refresh();
  const offered = TABS.filter(({ needs }, index) => index === 0 || watched.may(needs));
  const source = { stream: "Read as a stream from ", queue: "A work queue of ", webhook: "A webhook for " }[modeOf(subscription)];
  return [
    heading(`${subscription.owning_application} / ${subscription.consumer_group}`, [source, typeLinks(subscription.event_types, 30)]),
    warning,
    verdict,
    diagnosis,
    tabs(base, Object.fromEntries(offered.map(({ name, title }) => [name, title])), tab),
    content,
  ];
}

/** @type {(finding: import("./health.js").Finding, base: string, tab: string) => HTMLElement} */
function findingBox({ state, cause }, base, tab) {
  const link = state === "dead_letters" && tab !== "dead-letters" && [" ", h("a", { href: `${base}/dead-letters` }, "See them")];
  return h("div", { class: `notice ${toneOf(state)}` }, h("strong", {}, titleOf(state)), h("p", {}, cause, link));
}
