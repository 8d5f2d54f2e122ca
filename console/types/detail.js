// One event type, with the tabs that the user may use.

import { get, path } from "../lib/api.js";
import { empty, heading, notAllowed, tabs } from "../lib/ui.js";
import { editor } from "./edit.js";
import { manage } from "./manage.js";
import { overview } from "./overview.js";
import { publish } from "./publish.js";
import { schema } from "./schema.js";
import { tail } from "./tail.js";

/** Each needs one of its actions. */
const TABS = [
  { name: "overview", title: "Overview", actions: ["view"], view: overview },
  { name: "schema", title: "Schema", actions: ["view"], view: schema },
  { name: "tail", title: "Tail", actions: ["read"], view: tail },
  { name: "publish", title: "Publish", actions: ["publish"], view: publish },
  { name: "edit", title: "Edit", actions: ["update"], view: editor },
  { name: "manage", title: "Manage", actions: ["delete", "repartition"], view: manage },
];

/** @param {import("../lib/ui.js").Context} context */
export default async function (context) {
  const [name, tab = "overview"] = context.params;
  const [route, options] = [path`/event-types/${name}`, { signal: context.signal }];
  /** @type {[import("../lib/catalog.js").EventType, import("../lib/api.js").Permissions]} */
  const [type, permissions] = await Promise.all([get(route, options), get(`${route}/permissions`, options)]);
  const offered = TABS.filter(({ actions }) => actions.some((action) => permissions.allowed.includes(action)));
  const chosen = TABS.find((one) => one.name === tab);
  const content = chosen && (offered.includes(chosen) ? chosen.view(context, type, permissions) : notAllowed(permissions.refused[chosen.actions[0]]));
  const limits = offered.length < TABS.length && `. You may: ${permissions.allowed.join(", ")}.`;
  return [
    heading(type.name, [`Owned by ${type.owning_application}`, limits]),
    tabs(path`#/types/${name}`, Object.fromEntries(offered.map((one) => [one.name, one.title])), tab),
    content ?? empty("There is no such tab."),
  ];
}
