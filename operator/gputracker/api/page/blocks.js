// The small parts that every view is made of.

import { element } from "./dom.js";

/** @param {...Child} text */
export const note = (...text) => element("p", { class: "quiet" }, text);

/** @param {(string | null)[]} [texts] */
export const notes = (texts = []) => texts.map((text) => text && note(text));

/** @param {...Child} text */
export const warning = (...text) => element("p", { class: "warning" }, text);

/** @param {...Child} text */
export const trouble = (...text) => element("strong", { class: "trouble" }, text);

/** A second line, in smaller letters. @param {...Child} text */
export const detail = (...text) => element("small", {}, text);

/** @param {string} title */
export const subheading = (title) => element("h3", {}, title);

/** Keeps a name or a time on one line. @param {Child} text */
export const unbroken = (text) => text && element("span", { class: "unbroken" }, text);

/** @param {string} why */
export const guess = (why) => [" ", element("span", { class: "guess", title: why }, "a guess")];

/** @param {string} id @param {string} title @param {...Child} children */
export const section = (id, title, ...children) =>
  element("section", { id, "aria-label": title }, element("h2", {}, title), children);

/** @typedef {{title: string, value: Child, under?: Child, isTrouble?: boolean}} Tile */

/** @param {(Tile | false)[]} figures */
export function tiles(figures) {
  /** @param {Tile} figure */
  const tile = ({ title, value, under, isTrouble }) =>
    element(
      "div",
      { class: isTrouble && "trouble", "data-key": title },
      element("dt", {}, title),
      element("dd", {}, value ?? "unknown"),
      under && element("dd", { class: "under" }, under),
    );
  return element(
    "dl",
    { class: "tiles" },
    figures.map((figure) => figure && tile(figure)),
  );
}

/** @param {Child[]} items */
const withCommas = (items) => items.map((item, at) => [at > 0 && ", ", item]);

/** Lists the first few items, with the others behind a line that opens. @param {Child[]} items */
export function some(items, most = 3) {
  if (items.length <= most) return items.length ? withCommas(items) : null;
  const summary = element("summary", {}, `and ${items.length - most} more`);
  return [withCommas(items.slice(0, most)), " ", element("details", {}, summary, withCommas(items.slice(most)))];
}
