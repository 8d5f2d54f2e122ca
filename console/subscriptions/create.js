// Creates a subscription.

import { call, path, request, warningsOf } from "../lib/api.js";
import { eventTypes } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { boundForm, choice, listed, textInput } from "../lib/form.js";
import { draftNotice, rightsFields } from "../lib/form-parts.js";
import { parseTime } from "../lib/times.js";
import { action, actionForm, card, heading, notice, tell } from "../lib/ui.js";

const MAX_SUGGESTIONS = 1000;

/**
 * @param {import("../lib/ui.js").Context} context
 * @returns {Promise<import("../lib/dom.js").Child>}
 */
export default async function create({ query, signal, reload }) {
  const blank = { owning_application: "", consumer_group: "default", event_types: listed(query.get("type") ?? ""), read_from: "end" };
  const form = boundForm(`new subscription ${blank.event_types}`, blank);
  const [mode, types, url] = [choice("stream", "queue", "webhook"), textInput(), textInput()];
  const suggestions = h("datalist", { id: "event-types" });
  types.setAttribute("list", suggestions.id);
  eventTypes().then(
    (all) => fill(suggestions, all.slice(0, MAX_SUGGESTIONS).map(({ name }) => h("option", { value: name }))),
    () => {},
  );
  /** @type {(label: string, name: string, hint?: string) => HTMLElement} */
  const member = (label, name, hint) => form.field(label, textInput(), (stored) => stored[name] ?? "", (draft, value) => (draft[name] = value.trim() || undefined), hint);
  /** @type {(draft: any, start: string) => unknown} */
  const startAt = (draft, start) =>
    Object.assign(draft, /^(begin|end|)$/i.test(start) ? { read_from: start.toLowerCase() || "end" } : { read_from: "begin", read_from_time: parseTime(start) });
  const urlField = form.field("URL", url, () => "", () => {}, "Where events are posted.");
  const fields = h(
    "div",
    { class: "fields subs-new" },
    member("Owning application", "owning_application"),
    member("Consumer group", "consumer_group"),
    form.field("Event types", types, (stored) => stored.event_types.join(", "), (draft, value) => (draft.event_types = listed(value)), "One, or several with commas."),
    form.field("Start", textInput(), (stored) => stored.read_from, (draft, value) => startAt(draft, value.trim()), "end, begin, a time, or an age such as 10m."),
    member("Filter", "filter", "Optional. Such as event.total > 100"),
    form.field("Delivery", mode, () => "stream", (draft, value) => (draft.delivery = { mode: value, ...(value === "webhook" && { url: url.value.trim() }) })),
    urlField,
  );

  const report = h("div", { class: "stack report" });
  let wasReplyLost = false;
  async function send() {
    const response = await request("POST", "/subscriptions", { body: form.appliedTo(blank) }).catch((error) => {
      wasReplyLost ||= error.status === 0;
      throw error.status === 0 ? new Error("No reply came. Press Create again: it is made only once.") : error;
    });
    const { id, secret } = await response.json();
    const [route, warnings] = [path`/subscriptions/${id}`, warningsOf(response)];
    const open = h("div", {}, h("a", { class: "button", href: `#${route}` }, "Open the subscription"));
    if (response.status === 200 && !wasReplyLost) return tell(report, notice("info", "It exists already", "One with this application, group and event types is there, and was not changed."), open);
    if (mode.value === "webhook" && !secret) warnings.push(`Its secret was in the reply that was lost. Get a new one with: rioni subscription rotate-secret ${id}`);
    form.dropDraft();
    // Otherwise its first consumer would fix the start, and miss what is published until then.
    if (mode.value === "stream") {
      await call("PATCH", `${route}/cursors`, { body: { items: [] } }).catch((error) => warnings.push(`It may start only when its first consumer connects. ${error.message}`));
    }
    if (!secret && !warnings.length && !signal.aborted) return void (location.hash = `#${route}`);
    element.hidden = true;
    const signing = secret && [h("p", {}, "Its requests are signed with this secret. Copy it now: it is not shown again."), h("pre", { class: "command" }, secret)];
    tell(report, notice("good", "Created"), warnings.map((warning) => notice("warn", "Warning", warning)), signing, open);
  }

  const element = actionForm(action("Create", report, send, "primary"), [draftNotice(form, reload), fields, rightsFields(form, ["admins", "readers"]), suggestions]);
  const showUrl = () => (urlField.hidden = mode.value !== "webhook");
  showUrl();
  element.addEventListener("input", () => {
    form.saveDraft();
    fill(report);
    showUrl();
  });
  return [heading("New subscription", "The bus keeps its place in the event types that it reads."), card(null, element, report)];
}
