// Where the window and the focus go when the address changes. A browser cannot restore them: the content comes later.

import { isAnyLoading } from "./feeds.js";

/** @typedef {{top: number, mapTop: number, focused: string, nth: number}} Position */

const FOCUSABLE = "a, button, select, input, summary, [tabindex]";

/** By the id of an entry in the browser's history. @type {Map<string, Position>} */
const positions = new Map();
/** @type {Position | undefined} */
let toRestore;
let entry = currentEntry();
history.scrollRestoration = "manual";

/** @returns {string} */
function currentEntry() {
  if (!history.state) history.replaceState({ id: `${Date.now()} ${Math.random()}` }, "");
  return history.state.id;
}

/** Names an element so that it can be found again in a later drawing. @param {Element} node */
function nameOf(node) {
  const own = ["id", "data-key", "href", "aria-label"].map((name) => node.getAttribute(name)).find(Boolean);
  return `${node.closest("section")?.id} ${node.tagName} ${own}`;
}

/** @param {string} name */
const elementsNamed = (name) => [...document.querySelectorAll(FOCUSABLE)].filter((node) => nameOf(node) === name);

/** Call it once the address has changed, and before the new view is drawn. */
export function leavePosition() {
  const active = document.activeElement ?? document.body;
  const [focused, mapTop] = [nameOf(active), document.getElementById("map")?.scrollTop ?? 0];
  positions.set(entry, toRestore ?? { top: scrollY, mapTop, focused, nth: elementsNamed(focused).indexOf(active) });
  entry = currentEntry();
  toRestore = positions.get(entry);
}

/** After a step that is neither Back nor Forward, shows the top of a new view, or of a table's new page.
 * @param {HashChangeEvent} change */
export function goToStart({ oldURL, newURL }) {
  if (toRestore) return;
  const [before, after] = [settingsIn(oldURL), settingsIn(newURL)];
  const changed = [...after.keys(), ...before.keys()].filter((name) => before.get(name) !== after.get(name));
  if (changed.includes("view") || changed.includes("node")) return scrollTo(0, 0);
  const turned = changed.find((name) => name.endsWith(".page") && after.has(name));
  const table = turned ? document.getElementById(turned.replace(/\.page$/, "-table")) : null;
  table?.focus({ preventScroll: true });
  table?.scrollIntoView();
}

/** @param {string} url */
const settingsIn = (url) => new URLSearchParams(new URL(url).hash.slice(1));

/** Call it after each drawing. It tries until all parts of the view have come, or the viewer has moved on. */
export function restorePosition() {
  if (!toRestore) return;
  const focused = elementsNamed(toRestore.focused)[toRestore.nth];
  if (focused instanceof HTMLElement) {
    focused.closest("details")?.toggleAttribute("open", focused.tagName !== "SUMMARY");
    focused.focus({ preventScroll: true });
  }
  document.getElementById("map")?.scrollTo(0, toRestore.mapTop);
  scrollTo(0, toRestore.top);
  if (!isAnyLoading()) toRestore = undefined;
}

for (const type of ["wheel", "keydown", "pointerdown"]) {
  addEventListener(type, () => {
    toRestore = undefined;
  });
}
