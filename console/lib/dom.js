// Makes elements. A string always becomes text, never markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {{ [index: number]: Child, length: number }} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * An attribute `onNAME` is a listener. One that is false, null or undefined is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 * @returns {SVGElementTagNameMap[Tag]}
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces an element's children.
 * @param {Element} parent
 * @param {Child[]} children
 * @returns {void}
 */
export function fill(parent, ...children) {
  const fragment = document.createDocumentFragment();
  append(fragment, children);
  parent.replaceChildren(fragment);
}

/**
 * Fills a part that changes by itself, and keeps the keyboard's place in it.
 * @param {HTMLElement} place
 * @param {Child[]} children
 * @returns {void}
 */
export function redraw(place, ...children) {
  const next = /** @type {HTMLElement} */ (place.cloneNode());
  fill(next, children);
  // Left alone, so that selected text stays selected.
  if (next.isEqualNode(place)) return;
  const controls = () => /** @type {HTMLElement[]} */ ([...place.querySelectorAll("a, button, [tabindex]")]);
  /** @type {(control: Element) => string | null} */
  const identity = (control) => control.getAttribute("data-key") ?? control.getAttribute("href") ?? control.ariaLabel ?? control.textContent;
  const focused = controls().find((control) => control === document.activeElement);
  fill(place, [...next.childNodes]);
  if (focused) controls().find((control) => identity(control) === identity(focused))?.focus({ preventScroll: true });
}

/**
 * @template {Element} Made
 * @param {Made} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @returns {Made}
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  append(element, children);
  return element;
}

/**
 * @param {ParentNode} parent
 * @param {Child} child
 * @returns {void}
 */
function append(parent, child) {
  if (Array.isArray(child)) for (const each of child) append(parent, each);
  else if (child instanceof Node) parent.append(child);
  else if (child !== false && child !== null && child !== undefined) parent.append(String(child));
}
