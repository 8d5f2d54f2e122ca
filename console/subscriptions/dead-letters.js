// The parked events, to read, replay or discard.

import { call, path, request } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, time } from "../lib/format.js";
import { items, jsonBlock, member } from "../lib/json.js";
import { action, badge, card, confirmed, empty, failure, loading, notice } from "../lib/ui.js";
import { parksEvents, routeOf } from "./observe.js";
import { pageOf, pager, redraw, typeLink } from "./parts.js";

const PAGE_SIZE = 20;

/** @typedef {import("./observe.js").Cursor & { id: string, reason: string, parked_at: string, replayed_at?: string }} Letter */

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {import("./detail.js").Watched} watched
 * @returns {import("../lib/dom.js").Child}
 */
export default function deadLetters(context, { subscription, refresh }) {
  const route = `${routeOf(subscription)}/dead-letters`;
  const [letters, pages] = [h("div", {}, loading()), h("div", { class: "subs-slot" })];
  const report = h("div", { class: "subs-slot", tabindex: -1 });
  const replayAll = action("Replay all", report, async () => {
    const text = "Every dead letter that has not been replayed goes to this subscription again, out of its original order.";
    if (!(await confirmed("Replay all dead letters?", h("p", {}, text), "Replay all"))) return;
    const { replayed, passed_over, reasons } = await call("POST", `${route}/replay`);
    const outcome = `Replayed ${count(replayed, "event")}`;
    await changed(outcome);
    if (passed_over) fill(report, notice("warn", `${outcome}, and passed over ${count(passed_over, "dead letter")}. ${reasons[0].reason}`));
  });
  replayAll.hidden = true;
  let turn = 0;

  /** @returns {Promise<void>} */
  async function load() {
    const [mine, offset] = [++turn, (pageOf(context) - 1) * PAGE_SIZE];
    try {
      const text = await (await request("GET", route, { query: { offset, limit: PAGE_SIZE }, signal: context.signal })).text();
      if (mine !== turn) return;
      const found = items(member(text, "items") ?? "[]");
      const hasNext = Boolean(JSON.parse(member(text, "_links") ?? "{}").next);
      const isAll = !offset && !hasNext;
      replayAll.hidden = isAll && !found.length;
      fill(letters, found.length ? found.map((one, index) => entry(one, index === 0)) : empty(isAll ? none() : "This page has no dead letters."));
      redraw(pages, pager(context, hasNext, load));
    } catch (error) {
      fill(letters, failure(error, load));
    }
  }

  const none = () =>
    parksEvents(subscription)
      ? "There are no dead letters."
      : "There are no dead letters. This subscription parks none: its unprocessable-event policy is not DEAD_LETTER_QUEUE.";

  /** @type {(outcome: string) => Promise<void>} */
  async function changed(outcome) {
    await Promise.all([load(), refresh()]);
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
    const replay = action("Replay", trouble, async () => {
      await call("POST", `${own}/replay`);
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
    const buttons = h("div", { class: "row" }, replay, discard);
    return h("article", { class: "subs-letter", "aria-label": place }, h("div", { class: "row" }, about, buttons), trouble, event);
  }

  load();
  return card(null, h("div", { class: "row spread" }, h("h2", {}, "Dead letters, oldest first"), replayAll), report, letters, pages);
}
