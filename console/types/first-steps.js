// What an empty bus shows.

import { BASE } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { shellQuoted } from "../lib/format.js";
import * as session from "../lib/session.js";
import { card } from "../lib/ui.js";

const EVENT_TYPE = `{
  "name": "order.placed",
  "owning_application": "shop",
  "category": "undefined",
  "schema": {
    "type": "json_schema",
    "schema": {"properties": {"order": {"type": "string"}, "total": {"type": "number"}}, "required": ["order"]}
  }
}`;

/** @param {import("../lib/ui.js").Context} context */
export async function firstSteps(context) {
  const needsToken = Boolean(await session.token());
  /** @type {(route: string, body?: string) => string} */
  const curl = (route, body) =>
    [
      `curl ${body ? "-i" : "-N"} ${shellQuoted(BASE + route)}`,
      needsToken && '-H "Authorization: Bearer $TOKEN"',
      body && `-H 'Content-Type: application/json' -d ${shellQuoted(body)}`,
    ]
      .filter(Boolean)
      .join(" \\\n  ");
  /** @type {(title: string, command: string) => HTMLElement[]} */
  const step = (title, command) => [h("h3", {}, title), h("pre", { class: "command" }, command)];
  return card(
    "Send your first event",
    h("p", { class: "muted" }, "Paste these into a terminal.", needsToken && " First set TOKEN to an access token of yours."),
    step("1. Register an event type", curl("/event-types", EVENT_TYPE)),
    step("2. Publish an event", curl("/event-types/order.placed/events", '[{"order": "A-1", "total": 19.90}]')),
    step("3. Read it back", curl("/event-types/order.placed/events?from=begin&stream_limit=1")),
    h("div", {}, h("button", { type: "button", onclick: context.reload }, "Look again")),
  );
}
