// Everything that is chosen on the page is in its address, after the #, which a browser sends to no server.

import { element } from "./dom.js";

// These stay when the view changes.
const SHARED = ["q", "namespace", "period"];

const current = () => new URLSearchParams(location.hash.slice(1));

export const chosen = (name) => current().get(name) ?? "";

// An empty value takes its name away. Any change but that of a page goes back to the first pages.
export function address(changes) {
  const leaves = "view" in changes;
  const turns = Object.keys(changes).some((name) => name.endsWith(".page"));
  const kept = [...current()].filter(([name]) => (leaves ? SHARED.includes(name) : turns || !name.endsWith(".page")));
  const all = Object.entries({ ...Object.fromEntries(kept), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(all)}`;
}

export const link = (text, changes, attributes = {}) => element("a", { href: address(changes), ...attributes }, text);

export function go(changes) {
  location.hash = address(changes);
}

// Changes the address without a new entry in the browser's history, and without an event.
export const replace = (changes) => history.replaceState(null, "", address(changes));

// Returns a drop-down list of [value, text] pairs. The first pair is the default.
export function choice(label, name, options) {
  const value = chosen(name) || options[0][0];
  const all = options.some(([option]) => option === value) ? options : [...options, [value, value]];
  const listed = all.map(([option, word]) => element("option", { value: option, selected: option === value }, word));
  return element("label", { class: "choice" }, `${label} `, element("select", { "data-choice": name }, listed));
}

addEventListener("change", ({ target }) => target.dataset.choice && go({ [target.dataset.choice]: target.value }));
