// Shows a schema as a list of members, which unfold.

import { h } from "../lib/dom.js";
import { prose } from "./document.js";

/** @typedef {import("./document.js").Schema} Schema */
/** @typedef {import("./document.js").Schemas} Schemas */
/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {Schema & { name?: string, nullable?: boolean, repeated?: boolean, trail: string[] }} Plain `trail` has the names on the way here. */

/**
 * Follows references, joins `allOf`, and takes null out of the choices. A reference that is on the trail is not followed.
 * @param {Schema} schema
 * @param {Schemas} schemas
 * @param {string[]} trail
 * @returns {Plain}
 */
function plain({ $ref, allOf, oneOf, ...own }, schemas, trail) {
  if ($ref) {
    const name = $ref.slice($ref.lastIndexOf("/") + 1);
    if (trail.includes(name)) return { ...own, name, repeated: true, trail };
    return { ...plain(schemas[name] ?? {}, schemas, [...trail, name]), ...own, name };
  }
  if (allOf) {
    const parts = [...allOf.map((part) => plain(part, schemas, trail)), own];
    const properties = Object.assign({}, ...parts.map((part) => part.properties));
    return Object.assign({}, ...parts, { properties, required: parts.flatMap((part) => part.required ?? []), name: undefined, trail });
  }
  const choices = oneOf?.filter((choice) => choice.type !== "null");
  const nullable = choices?.length !== oneOf?.length;
  if (choices?.length === 1) return { ...plain(choices[0] ?? {}, schemas, trail), ...own, nullable };
  return { ...own, oneOf: choices, nullable, trail };
}

/**
 * What a list or a map holds.
 * @param {Plain} schema
 * @param {Schemas} schemas
 * @returns {Plain | undefined}
 */
function element({ items, additionalProperties: values, properties, trail }, schemas) {
  const inner = items ?? (!properties && typeof values === "object" ? values : undefined);
  return inner && plain(inner, schemas, trail);
}

/**
 * @param {Plain} schema
 * @param {Schemas} schemas
 * @returns {string}
 */
function typeName(schema, schemas) {
  const inner = element(schema, schemas);
  const types = [schema.type ?? []].flat();
  let name = types.filter((type) => type !== "null").join(" or ") || "any";
  if (inner) name = `${schema.items ? "array" : "map"} of ${typeName(inner, schemas)}`;
  else if (schema.oneOf) name = schema.oneOf.map((choice) => typeName(plain(choice, schemas, schema.trail), schemas)).join(" or ");
  else if (schema.name && (schema.properties || schema.repeated)) name = schema.name;
  else if (schema.format) name += ` (${schema.format})`;
  return schema.nullable || types.includes("null") ? `${name}, or null` : name;
}

/**
 * @param {Plain} schema
 * @returns {Child[]}
 */
function constraints(schema) {
  /** @type {[string, unknown[]][]} */
  const all = [
    ["One of", schema.enum ?? []],
    ["At least", [schema.minimum]],
    ["At most", [schema.maximum]],
    ["Length from", [schema.minLength]],
    ["Length up to", [schema.maxLength]],
    ["Fewest items", [schema.minItems]],
    ["Matches", [schema.pattern]],
    ["Example", [schema.example]],
  ];
  /** @type {(value: unknown) => Child} */
  const code = (value) => [" ", h("code", {}, typeof value === "string" ? value : JSON.stringify(value))];
  return all.filter(([, values]) => values[0] !== undefined).map(([label, values]) => h("span", {}, label, values.map(code)));
}

/**
 * The objects that a value may be or hold.
 * @param {Plain} schema
 * @param {Schemas} schemas
 * @returns {Plain[]}
 */
function objects(schema, schemas) {
  const inner = element(schema, schemas);
  if (inner) return objects(inner, schemas);
  if (schema.oneOf) return schema.oneOf.flatMap((choice) => objects(plain(choice, schemas, schema.trail), schemas));
  return Object.keys(schema.properties ?? {}).length ? [schema] : [];
}

/**
 * @param {Plain} object
 * @param {Schemas} schemas
 * @returns {HTMLElement}
 */
function members({ properties = {}, required = [], trail }, schemas) {
  const rows = Object.entries(properties).map(([name, schema]) =>
    memberRow({ name, schema, required: required.includes(name) }, schemas, trail),
  );
  return h("ul", { class: "api-members" }, rows);
}

/**
 * A member of an object, a parameter or a header.
 * @param {{ name: string, schema: Schema, required?: boolean, in?: string, description?: string, example?: unknown }} member
 * @param {Schemas} schemas
 * @param {string[]} [trail]
 * @returns {HTMLElement}
 */
export function memberRow(member, schemas, trail = []) {
  const schema = plain(member.schema, schemas, trail);
  const inner = element(schema, schemas);
  const description = member.description ?? schema.description;
  const rules = constraints({ ...schema, enum: schema.enum ?? inner?.enum, example: member.example ?? schema.example });
  const head = h(
    "div",
    { class: "api-name" },
    h("code", {}, member.name),
    h("span", { class: "muted" }, typeName(schema, schemas), member.in && `, in the ${member.in}`),
    (schema.repeated || inner?.repeated) && h("span", { class: "muted" }, "as above"),
    member.required && h("span", { class: "api-required" }, "required"),
  );
  const nested = objects(schema, schemas).map((object) =>
    folded(object.name ? `Members of ${object.name}` : "Members", () => members(object, schemas)),
  );
  return h("li", {}, head, description && h("p", {}, prose(description)), rules.length > 0 && h("p", { class: "api-rules" }, rules), nested);
}

/**
 * A whole body, with its first level unfolded.
 * @param {string} mediaType
 * @param {Schema} root
 * @param {Schemas} schemas
 * @returns {Child}
 */
export function bodySchema(mediaType, root, schemas) {
  const schema = plain(root, schemas, []);
  return [
    h("p", { class: "muted" }, h("code", {}, mediaType), ` · ${typeName(schema, schemas)}`),
    schema.description && h("p", {}, prose(schema.description)),
    objects(schema, schemas).map((object, _, all) => [all.length > 1 && h("p", {}, h("strong", {}, object.name)), members(object, schemas)]),
  ];
}

/**
 * Its content is made when it is first opened.
 * @param {Child} title
 * @param {() => Child} render
 * @param {boolean} [open]
 * @returns {HTMLElement}
 */
export function folded(title, render, open = false) {
  const details = h("details", { open }, h("summary", {}, title));
  const unfold = () => details.append(h("div", { class: "api-fold" }, render()));
  if (open) unfold();
  else details.addEventListener("toggle", unfold, { once: true });
  return details;
}
