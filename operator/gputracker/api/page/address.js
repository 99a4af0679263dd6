// Everything that is chosen on the page is in its address, after the #, which a browser sends to no server.

import { element } from "./dom.js";

// These stay when the view changes.
const SHARED = /** @type {const} */ (["q", "namespace", "period", "from", "to", "timezone"]);
const OF_ONE_VIEW = /** @type {const} */ (["view", "node", "by", "unheld", "regained", "range", "drains", "token"]);
const OF_FIT = /** @type {const} */ (["job-namespace", "gpus", "replicas", "model", "pool", "within"]);

/** @typedef {(typeof SHARED | typeof OF_ONE_VIEW | typeof OF_FIT)[number] | `${string}.${"sort" | "page"}`} Setting */
/** @typedef {Partial<Record<Setting, string>>} Changes */

const current = () => new URLSearchParams(location.hash.slice(1));

/** @param {Setting} name */
export const chosen = (name) => (current().get(name) ?? "").trim();

/** The search as it was typed, with the space before a word that is yet to come. */
export const typedSearch = () => current().get("q") ?? "";

/** Returns the names in the address that mean nothing to the page, such as a mistyped one for a date. */
export function unknownSettings() {
  /** @type {string[]} */
  const known = [...SHARED, ...OF_ONE_VIEW, ...OF_FIT];
  return [...current().keys()].filter((name) => !known.includes(name) && !/\.(sort|page)$/.test(name));
}

/** An empty value takes its name away. Any change but that of a page goes back to the first pages.
 * @param {Changes} changes */
function address(changes) {
  const turnsPage = Object.keys(changes).some((name) => name.endsWith(".page"));
  /** @param {string} name */
  const stays = (name) =>
    "view" in changes ? SHARED.some((shared) => shared === name) : turnsPage || !name.endsWith(".page");
  const kept = Object.fromEntries([...current()].filter(([name]) => stays(name)));
  const all = Object.entries({ ...kept, ...changes }).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#${new URLSearchParams(all)}`;
}

/** @param {Child} text @param {Changes} changes @param {import("./dom.js").Attributes} [attributes] */
export const link = (text, changes, attributes = {}) => element("a", { href: address(changes), ...attributes }, text);

/** @param {Changes} changes */
export function go(changes) {
  location.hash = address(changes);
}

/** Changes the address without a new entry in the browser's history, and without an event. @param {Changes} changes */
export const replace = (changes) => history.replaceState(history.state, "", address(changes));

export const clearAddress = () => history.replaceState(null, "", location.pathname);

/** The search. The operator applies it, so it means the same as --search on the command line. */
export const search = () => chosen("q");

/** Returns a search term for exactly this value. @param {string} field @param {string} value */
export const exactly = (field, value) =>
  `${field}:${/[\s"“”„]/.test(value) ? `"${value.replace(/["“”„\\]/g, "\\$&")}"` : value}`;
