// Numbers and times for people.

/** @type {[string, number][]} */
const UNITS_MS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];

/**
 * @param {number} value
 * @returns {string}
 */
export function number(value) {
  return value.toLocaleString("en", { maximumFractionDigits: Math.abs(value) < 10 ? 2 : 0 });
}

/**
 * Such as "1 event" and "1,200 events".
 * @param {number} value
 * @param {string} noun
 * @returns {string}
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * In its two largest units, such as "2 h 5 min".
 * @param {number} ms
 * @returns {string}
 */
export function duration(ms) {
  const first = UNITS_MS.findIndex(([, size]) => ms >= size);
  if (first < 0) return "0 s";
  let rest = ms;
  const parts = UNITS_MS.slice(first, first + 2).map(([unit, size]) => {
    const amount = Math.floor(rest / size);
    rest -= amount * size;
    return amount ? `${amount} ${unit}` : "";
  });
  return parts.join(" ").trim();
}

/**
 * In UTC, as logs and events have it.
 * @param {string | number} moment
 * @returns {string}
 */
export function time(moment) {
  const date = new Date(moment);
  return Number.isNaN(date.getTime()) ? String(moment) : `${date.toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

/**
 * Such as "5 min ago".
 * @param {string} moment
 * @param {string} now The server's time, since the browser's may be off.
 * @returns {string}
 */
export function ago(moment, now) {
  const ms = Date.parse(now) - Date.parse(moment);
  return ms < 1000 ? "just now" : `${duration(ms)} ago`;
}

/**
 * As one word for a shell.
 * @param {string} text
 * @returns {string}
 */
export function shellQuoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
