// Reads the times that people type.

/** @type {Record<string, number>} */
const UNITS_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };
const AGE = /^(\d{1,6}) ?(d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?: ago)?$/i;
const DAY = /(?<year>\d{4})-(?<month>\d\d?)-(?<day>\d\d?)/.source;
const CLOCK = /(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?/.source;
const ZONE = /(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<zoneHours>\d\d?)(?::?(?<zoneMinutes>[0-5]\d))?)?/.source;
const TIME = new RegExp(`^(?:${DAY}(?:[T ]|$))?(?:${CLOCK})? ?${ZONE}$`, "i");

export const TIME_HINT = "Such as 2026-01-15 9:00 or 19:50 +01:00, in UTC unless it has a zone; or an age, such as 10m, 2h or 1d.";

/**
 * A time of day without a date is the last such time. Throws an error that names the cause.
 * @param {string} typed
 * @param {number} [now]
 * @returns {string} In RFC 3339.
 */
export function parseTime(typed, now = Date.now()) {
  const text = typed.trim().replaceAll(/\s+/g, " ");
  const [, amount, unit] = AGE.exec(text) ?? [];
  if (unit) return new Date(Math.max(now - Number(amount) * UNITS_MS[unit[0].toLowerCase()], 0)).toISOString();

  const parts = TIME.exec(text)?.groups ?? {};
  if (!parts.year && !parts.hour) throw new Error(`“${text}” is not a time. ${TIME_HINT}`);
  /** @type {(...names: string[]) => number[]} */
  const numbers = (...names) => names.map((name) => Number(parts[name] ?? 0));
  const [hour, minute, second, zoneHours, zoneMinutes] = numbers("hour", "minute", "second", "zoneHours", "zoneMinutes");
  if (hour > 23 || minute > 59 || second > 59) throw new Error(`“${text}” is not a time: no clock shows that.`);
  if (zoneHours > 14) throw new Error(`“${text}” is not a time: no zone is that far from UTC.`);
  const zoneMs = (parts.sign === "-" ? -1 : 1) * (zoneHours * UNITS_MS.h + zoneMinutes * UNITS_MS.m);
  const clockMs = hour * UNITS_MS.h + minute * UNITS_MS.m + second * 1000 + Number((parts.fraction ?? "").padEnd(3, "0").slice(0, 3));
  if (!parts.year) {
    const first = clockMs - zoneMs;
    return new Date(first + Math.floor((now - first) / UNITS_MS.d) * UNITS_MS.d).toISOString();
  }
  const [year, month, day] = numbers("year", "month", "day");
  const midnight = new Date(Date.UTC(year, month - 1, day));
  // A date rolls over into the next month.
  if (midnight.getUTCMonth() !== month - 1 || midnight.getUTCFullYear() !== year) throw new Error(`“${text}” is not a time: the calendar has no such day.`);
  return new Date(midnight.getTime() + clockMs - zoneMs).toISOString();
}
