// A line chart over time. Its labels are HTML, so that they keep their size at any width.

import { h, svg } from "./dom.js";
import { number } from "./format.js";

const COLOURS = 8;

/** @typedef {{ name: string, points: [number, number][] }} Series Times in milliseconds, with their values. */

/**
 * @param {string} label What it shows, for those who cannot see it.
 * @param {Series[]} series The legend names the first eight.
 * @returns {HTMLElement}
 */
export function lineChart(label, series) {
  const points = series.flatMap((one) => one.points);
  const last = points.reduce((most, [at]) => Math.max(most, at), 0) || Date.now();
  const first = points.reduce((least, [at]) => Math.min(least, at), last - 10_000);
  const top = roundUp(points.reduce((most, [, value]) => Math.max(most, value), 0));
  /** @type {(point: [number, number]) => string} */
  const place = ([at, value]) => `${((at - first) / (last - first)) * 100} ${100 - (value / top) * 100}`;
  /** @type {(index: number) => string} */
  const colour = (index) => `series-${Math.min(index, COLOURS - 1)}`;
  /** @type {(one: Series, index: number) => SVGElement[]} */
  const line = ({ points: own }, index) =>
    own.slice(-1).flatMap((end) => [
      svg("path", { class: `chart-line ${colour(index)}`, d: `M${own.map(place).join("L")}` }),
      svg("path", { class: `chart-dot ${colour(index)}`, d: `M${place(end)}h0` }),
    ]);
  const latest = series.slice(0, COLOURS).map((one) => `${one.name}: ${number(one.points.at(-1)?.[1] ?? 0)}`);
  return h(
    "figure",
    { class: "chart" },
    h("div", { class: "chart-y", "aria-hidden": "true" }, [0, top / 2, top].map((value) => h("span", {}, number(value)))),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${label}. Latest: ${latest.join(", ")}` },
      svg("path", { class: "chart-grid", d: "M0 0H100M0 50H100M0 100H100" }),
      series.map(line).reverse(),
    ),
    h(
      "div",
      { class: "chart-x", "aria-hidden": "true" },
      [first, (first + last) / 2, last].map((at) => h("span", {}, new Date(at).toISOString().slice(11, 19), at === last && " UTC")),
    ),
    series.length > 1 &&
      h("figcaption", { class: "row" }, series.slice(0, COLOURS).map((one, index) => h("span", { class: colour(index) }, one.name))),
  );
}

/**
 * To a round number whose half is round too.
 * @param {number} value
 * @returns {number}
 */
function roundUp(value) {
  if (value <= 0) return 2;
  const power = 10 ** Math.floor(Math.log10(value));
  return ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10) * power;
}
