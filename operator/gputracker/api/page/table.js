// A table that sorts and pages. Its order and its page are in the address, under its id.

import { element, note } from "./dom.js";
import { chosen, link } from "./link.js";
import { search } from "./search.js";
import { number } from "./words.js";

const PAGE_ROWS = 25;
const names = new Intl.Collator("en", { numeric: true });

// A column has a title, a row's `value`, and optionally how to `show` it and its `kind`: figure or prose.
export const column = (title, value, show = (plain) => plain, kind = "") => ({ title, value, show, kind });
export const figure = (title, value, show = (plain) => number(plain)) => column(title, value, show, "figure");
export const prose = (title, value, show) => column(title, value, show, "prose");

const keyOf = ({ title }) => title.toLowerCase().replaceAll(" ", "-");
const isUnknown = (value) => value === null || value === undefined || value === "";

function sorted(rows, by, descending) {
  const pairs = rows.map((row) => [by.value(row), row]);
  pairs.sort(([first], [second]) => {
    if (isUnknown(first) || isUnknown(second)) return isUnknown(first) - isUnknown(second);
    return (descending ? -1 : 1) * (typeof first === "number" ? first - second : names.compare(first, second));
  });
  return pairs.map(([, row]) => row);
}

function heading(id, spec, order) {
  const key = keyOf(spec);
  const direction = { [key]: "ascending", [`-${key}`]: "descending" }[order];
  const descends = direction ? direction === "ascending" : spec.kind === "figure";
  const attributes = { scope: "col", class: spec.kind, "aria-sort": direction };
  return element("th", attributes, link(spec.title, { [`${id}.sort`]: descends ? `-${key}` : key }));
}

function cell(spec, row) {
  const shown = spec.show(spec.value(row), row);
  const attributes = { class: `${spec.kind}${isUnknown(shown) ? " unknown" : ""}`, "data-title": spec.title };
  return element("td", attributes, element("span", {}, isUnknown(shown) ? "–" : shown));
}

function pager(id, page, count) {
  const last = Math.ceil(count / PAGE_ROWS);
  const turn = (word, to) => (to >= 1 && to <= last && to !== page ? link(word, { [`${id}.page`]: to }, { "data-key": word }) : element("span", {}, word));
  const range = `${number((page - 1) * PAGE_ROWS + 1)} to ${number(Math.min(count, page * PAGE_ROWS))} of ${number(count)}`;
  return last > 1 && element("p", { class: "pager" }, turn("First", 1), turn("Previous", page - 1), range, turn("Next", page + 1), turn("Last", last));
}

// `order` is the key of a column, with - before it for the largest first; without one, the rows keep their order.
export function table(id, listed, rows, { empty, order: usual = "", searched = true }) {
  if (!rows.length) return note(searched && search() ? "Nothing here matches the search." : empty);
  const columns = listed.filter(Boolean);
  const order = chosen(`${id}.sort`) || usual;
  const by = columns.find((spec) => keyOf(spec) === order.replace(/^-/, ""));
  const page = Math.min(Math.ceil(rows.length / PAGE_ROWS), Math.max(1, parseInt(chosen(`${id}.page`), 10) || 1));
  const shown = (by ? sorted(rows, by, order.startsWith("-")) : rows).slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS);
  const head = element("thead", {}, element("tr", {}, columns.map((spec) => heading(id, spec, order))));
  const body = element("tbody", {}, shown.map((row) => element("tr", {}, columns.map((spec) => cell(spec, row)))));
  return [element("div", { class: "rows" }, element("table", {}, head, body)), pager(id, page, rows.length)];
}
