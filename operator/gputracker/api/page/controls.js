// The lists and fields with which the viewer changes the address.

import { chosen, go } from "./address.js";
import { element } from "./dom.js";

/** @typedef {import("./address.js").Changes} Changes */
/** @typedef {[value: string, text: string]} Option */

/**
 * A value that is not among the options is added to them, so that the list always shows what is in effect.
 * @param {string} label @param {string} value @param {Option[]} options @param {(value: string) => Changes} changesFor
 */
export function dropDown(label, value, options, changesFor) {
  const all = options.some(([option]) => option === value) ? options : [...options, [value, value]];
  const listed = all.map(([option, text]) => element("option", { value: option, selected: option === value }, text));
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({ target }) => go(changesFor(target.value));
  return labelled(label, element("select", { "aria-label": label, onchange }, listed));
}

/**
 * A drop-down list for one name in the address. The first option is the default.
 * @param {string} label @param {import("./address.js").Setting} name @param {Option[]} options
 */
export const choice = (label, name, options) =>
  dropDown(label, chosen(name) || (options[0]?.[0] ?? ""), options, (value) => ({ [name]: value }));

/**
 * @param {string} label @param {import("./dom.js").Attributes} attributes @param {(value: string) => Changes} changesFor
 */
export function field(label, attributes, changesFor) {
  /** A date changes with each digit of its year, and is not valid before the last.
   * @param {{target: HTMLInputElement}} event */
  const onchange = ({ target }) => target.checkValidity() && go(changesFor(target.value.trim()));
  return labelled(label, element("input", { "aria-label": label, autocomplete: "off", ...attributes, onchange }));
}

/** @param {string} label @param {HTMLElement} control */
export const labelled = (label, control) =>
  element("label", { class: "choice", "data-key": label }, `${label} `, control);
