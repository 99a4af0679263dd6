// Numbers and times as people read them. What is unknown stays null, and a table shows it as a dash.

import { chosen } from "./address.js";

/** @typedef {number | null | undefined} Figure */

/** @param {unknown} value @returns {value is null | undefined} */
export const isUnknown = (value) => value === null || value === undefined;

/** @param {Figure} value */
export const number = (value, decimals = 2) =>
  isUnknown(value) ? null : value.toLocaleString("en", { maximumFractionDigits: decimals });

/** @param {Figure} value */
export const cards = (value) => number(value, 3);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${cards(count)} ${noun}${cards(count) === "1" ? "" : "s"}`;

/** @param {Figure} share */
export const percent = (share, decimals = 0) => (isUnknown(share) ? null : `${(100 * share).toFixed(decimals)}%`);

/** @param {Figure} bytes */
export const gib = (bytes) => (isUnknown(bytes) ? null : `${number(bytes / 2 ** 30, 1)}\u00a0GiB`);

/** Only a price for one GPU-hour needs more than two decimals. @param {Figure} amount @param {string} currency */
export function money(amount, currency, mostDecimals = 2) {
  const decimals = { minimumFractionDigits: 2, maximumFractionDigits: mostDecimals };
  return isUnknown(amount) ? null : `${amount.toLocaleString("en", decimals)}\u00a0${currency}`;
}

/** @param {Figure} exact */
export function duration(exact) {
  if (isUnknown(exact)) return null;
  const seconds = Math.max(0, Math.round(exact));
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (days) return `${days}d\u00a0${hours}h`;
  if (hours) return `${hours}h\u00a0${minutes}m`;
  return minutes ? `${minutes}m` : `${seconds}s`;
}

/** @param {Figure} value */
export const hours = (value) => (isUnknown(value) ? null : duration(3600 * value));

/** The default is that of the command line, and not the browser's, so that a link means the same to everyone. */
export const timeZone = () => chosen("timezone") || "UTC";

/** @type {Map<string, Intl.DateTimeFormat>} */
const formats = new Map();

/**
 * Returns a time as 2026-11-05 14:30:00, which is how Swedish writes it. Throws if the browser lacks the zone.
 * @param {string | number | Date} time
 */
export function localTime(time, zone = timeZone()) {
  const format =
    formats.get(zone) ?? new Intl.DateTimeFormat("sv-SE", { timeZone: zone, dateStyle: "short", timeStyle: "medium" });
  formats.set(zone, format);
  return format.format(new Date(time));
}

/** @param {string | number | null | undefined} time */
export const moment = (time) => (isUnknown(time) ? null : localTime(time).slice(0, 16));

/** @param {string | number} time */
export const day = (time, zone = timeZone()) => localTime(time, zone).slice(0, 10);

/** The viewer compares this with their own clock, so it is in the browser's time zone. @param {Date} date */
export const clock = (date) => date.toLocaleTimeString([], { timeZoneName: "short" });
