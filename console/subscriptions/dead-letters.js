// The parked events, to read, replay or discard.

import { call, path, request } from "../lib/api.js";
import { fill, h, redraw } from "../lib/dom.js";
import { count, time } from "../lib/format.js";
import { items, jsonBlock, member } from "../lib/json.js";
import { action, badge, card, confirmed, empty, loading, notice } from "../lib/ui.js";
import { routeOf } from "./observe.js";
import { pageOf, pager, typeLink } from "./parts.js";

const PAGE_SIZE = 20;
/** A page has its letters' events, so it is fetched less often than the health, unless their number changes. */
const RELOAD_MS = 15_000;

/** @typedef {import("./observe.js").Cursor & { id: string, reason: string, parked_at: string, replayed_at?: string }} Letter */

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {import("./detail.js").Watched} watched
 * @returns {import("../lib/dom.js").Child}
 */
export default function deadLetters(context, { subscription, may, onSample, refresh }) {
  const route = `${routeOf(subscription)}/dead-letters`;
  const [letters, pages] = [h("div", { class: "fades" }, loading()), h("div", { class: "subs-slot" })];
  const report = h("div", { class: "subs-slot", tabindex: -1 });
  const showsAll = h("input", { type: "checkbox", checked: context.query.has("all") });
  const mayManage = may("manage_dead_letters");
  /** @type {Map<string, HTMLElement>} By their text. One that stays is not drawn again, so it stays open. */
  let entries = new Map();
  let [waiting, loadedAt] = [0, 0];

  const replayAll = action("Replay all", report, async () => {
    /** @type {import("./health.js").Report} */
    const { health } = await call("GET", `${routeOf(subscription)}/health`);
    const text = "They go to this subscription again, out of their original order. Any that are parked from now on stay.";
    if (!(await confirmed(`Replay ${count(health.dead_letters ?? 0, "dead letter")}?`, h("p", {}, text), "Replay all"))) return;
    const { replayed, passed_over, reasons } = await call("POST", `${route}/replay`, { query: { parked_before: health.measured_at } });
    const outcome = `Replayed ${count(replayed, "event")}`;
    await changed(outcome);
    if (passed_over) fill(report, notice("warn", `${outcome}, and passed over ${count(passed_over, "dead letter")}. ${reasons[0].reason}`));
  });
  replayAll.hidden = true;

  onSample(async ({ health: { dead_letters = 0 } }, signal) => {
    if (dead_letters === waiting && Date.now() - loadedAt < RELOAD_MS) return;
    const offset = (pageOf(context) - 1) * PAGE_SIZE;
    const query = { offset, limit: PAGE_SIZE, replayed: showsAll.checked ? null : false };
    const text = await (await request("GET", route, { query, signal })).text();
    [waiting, loadedAt] = [dead_letters, Date.now()];
    replayAll.hidden = !mayManage || waiting === 0;
    entries = new Map(items(member(text, "items") ?? "[]").map((one, index) => [one, entries.get(one) ?? entry(one, index === 0)]));
    const shown = [...entries.values()];
    const none = offset ? "This page has no dead letters." : `There are no dead letters${showsAll.checked ? "" : " that wait for a replay"}.`;
    if (!shown.length) redraw(letters, empty(none));
    else if (shown.length !== letters.children.length || shown.some((one, index) => one !== letters.children[index])) fill(letters, shown);
    redraw(pages, pager(context, Boolean(JSON.parse(member(text, "_links") ?? "{}").next), reload));
  });
  const reload = () => {
    loadedAt = 0;
    return refresh();
  };
  showsAll.addEventListener("change", () => {
    context.setQuery({ all: showsAll.checked ? 1 : null, page: null });
    reload();
  });

  /** @type {(outcome: string) => Promise<void>} */
  async function changed(outcome) {
    await reload();
    fill(report, notice("good", outcome));
    // The button that was pressed is gone.
    report.focus();
  }

  /** @type {(text: string, isOpen: boolean) => HTMLElement} */
  function entry(text, isOpen) {
    /** @type {Letter} */
    const letter = JSON.parse(text);
    const [own, trouble] = [route + path`/${letter.id}`, h("div", { class: "subs-slot" })];
    const place = `partition ${letter.partition}, offset ${letter.offset}`;
    const replay = action(letter.replayed_at ? "Replay again…" : "Replay", trouble, async () => {
      // The server decides, since a colleague, or a request whose reply was lost, may have replayed it.
      const earlier = await call("POST", `${own}/replay`, { query: { once: true } }).then(
        () => null,
        (error) => (error.status === 409 ? error.message : Promise.reject(error)),
      );
      if (earlier) {
        if (!(await confirmed("Replay it again?", h("p", {}, `${earlier} The consumer may handle its event twice.`), "Replay again"))) return reload();
        await call("POST", `${own}/replay`);
      }
      await changed(`Replayed the event of ${place}`);
    });
    const discard = action("Discard", trouble, async () => {
      if (!(await confirmed("Discard this dead letter?", h("p", {}, `The event of ${place} can then no longer be replayed from here.`), "Discard"))) return;
      await call("DELETE", own);
      await changed(`Discarded the event of ${place}`);
    });
    // Laid out only when opened, since an event may be a megabyte.
    const ontoggle = () => event.children.length > 1 || event.append(jsonBlock(member(text, "event") ?? "null"));
    const event = h("details", { open: isOpen, ontoggle }, h("summary", {}, "Event"));
    const about = h(
      "div",
      { class: "grow" },
      h("p", {}, h("strong", {}, letter.reason), " ", letter.replayed_at && badge("good", `Replayed ${time(letter.replayed_at)}`)),
      h("small", { class: "muted" }, `Parked ${time(letter.parked_at)} from `, typeLink(letter.event_type), `, ${place}`),
    );
    const buttons = mayManage && h("div", { class: "row" }, replay, discard);
    return h("article", { class: "subs-letter", "aria-label": place }, h("div", { class: "row" }, about, buttons), trouble, event);
  }

  const choice = h("label", { class: "subs-choice" }, showsAll, "Show replayed ones too");
  return card(null, h("div", { class: "row spread" }, h("h2", {}, "Dead letters, oldest first"), h("div", { class: "row" }, choice, replayAll)), report, letters, pages);
}
