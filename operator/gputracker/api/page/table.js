// A table that sorts, pages and can be downloaded. Its order and its page are in the address, under its id.

import { chosen, link, search } from "./address.js";
import { note } from "./blocks.js";
import { element } from "./dom.js";
import { csvButton } from "./files.js";
import { isUnknown, number } from "./words.js";

const PAGE_ROWS = 25;
const names = new Intl.Collator("en", { numeric: true });

/** @typedef {string | number | null | undefined} Sortable */
/**
 * @template Row
 * @typedef {{title: string, kind: string, value: (row: Row) => Sortable, show: (row: Row) => Child}} Column
 */

/**
 * @template Row @template {Sortable} Value
 * @param {string} title @param {(row: Row) => Value} value It is what the rows are sorted by.
 * @param {(value: Value, row: Row) => Child} [show] @returns {Column<Row>}
 */
export const column = (title, value, show = (plain) => plain, kind = "") => ({
  title,
  kind,
  value,
  show: (row) => show(value(row), row),
});

/**
 * A column of numbers. The first click sorts it with the largest first, and it has a cell in the total.
 * @template Row @template {number | null | undefined} Value
 * @param {string} title @param {(row: Row) => Value} value @param {(value: Value, row: Row) => Child} [show]
 * @returns {Column<Row>}
 */
export const figure = (title, value, show = (plain) => number(plain)) => column(title, value, show, "figure");

/**
 * A column of sentences.
 * @template Row @template {Sortable} Value
 * @param {string} title @param {(row: Row) => Value} value @param {(value: Value, row: Row) => Child} [show]
 * @returns {Column<Row>}
 */
export const prose = (title, value, show) => column(title, value, show, "prose");

/** @param {{title: string}} spec */
const keyOf = ({ title }) => title.toLowerCase().replaceAll(" ", "-");

/** @param {unknown} value */
const isBlank = (value) => isUnknown(value) || value === "" || value === false;

/** Rows without a value come last, in either direction.
 * @template Row @param {Row[]} rows @param {Column<Row>} by @param {boolean} descending */
function sorted(rows, by, descending) {
  const keyed = rows.map((row) => ({ row, key: by.value(row) }));
  keyed.sort(({ key: first }, { key: second }) => {
    if (isBlank(first) || isBlank(second)) return Number(isBlank(first)) - Number(isBlank(second));
    const order = typeof first === "number" ? first - Number(second) : names.compare(String(first), String(second));
    return descending ? -order : order;
  });
  return keyed.map(({ row }) => row);
}

/** @param {string} id @param {Column<any>} spec @param {string} order */
function heading(id, spec, order) {
  const key = keyOf(spec);
  const direction = { [key]: "ascending", [`-${key}`]: "descending" }[order];
  const descends = direction ? direction === "ascending" : spec.kind === "figure";
  const attributes = { scope: "col", class: spec.kind, "aria-sort": direction };
  return element("th", attributes, link(spec.title, { [`${id}.sort`]: descends ? `-${key}` : key }));
}

/** @param {Column<any>} spec @param {Child} shown */
function cell(spec, shown, whenBlank = "–") {
  const attributes = { class: `${spec.kind}${isBlank(shown) ? " unknown" : ""}`, "data-title": spec.title };
  return element("td", attributes, element("span", {}, isBlank(shown) ? whenBlank : shown));
}

/**
 * The operator's total of all rows, on every page. It is a row like the others, or else cells by their titles.
 * @template Row @typedef {{row?: Row | null, cells?: Record<string, Child>, remark?: Child}} Total
 */

/** @template Row @param {Column<Row>[]} columns @param {Total<Row>} total */
function totalRow(columns, { row, cells = {}, remark }) {
  const firstFigure = columns.findIndex((spec) => spec.kind === "figure");
  const label = element("th", { scope: "row", colspan: firstFigure }, "Total", remark && [", ", remark]);
  const figures = columns.slice(firstFigure).map((spec) => {
    if (spec.title in cells) return cell(spec, cells[spec.title]);
    return row && spec.kind === "figure" ? cell(spec, spec.show(row)) : cell(spec, null, "");
  });
  return element("tfoot", {}, element("tr", {}, label, figures));
}

/** @param {string} id @param {number} page @param {number} count */
function pager(id, page, count) {
  const last = Math.ceil(count / PAGE_ROWS);
  /** @param {string} word @param {number} to */
  const turn = (word, to) =>
    to >= 1 && to <= last && to !== page
      ? link(word, { [`${id}.page`]: String(to) }, { "data-key": word })
      : element("span", {}, word);
  const range = `${number((page - 1) * PAGE_ROWS + 1)} to ${number(Math.min(count, page * PAGE_ROWS))} of ${number(count)}`;
  const links = [turn("First", 1), turn("Previous", page - 1), range, turn("Next", page + 1), turn("Last", last)];
  return last > 1 && element("span", { class: "pager" }, links);
}

/**
 * @template Row
 * @param {string} id @param {Columns<Row>} listed @param {Row[]} rows
 * @param {object} options
 * @param {import("./files.js").Download} options.csv
 * @param {string} [options.empty] What to say in place of a table without rows.
 * @param {string} [options.order] A column's key, with - before it for the largest first. Default: as the rows are.
 * @param {Total<Row> | null} [options.total]
 * @param {boolean} [options.searched] False if the search does not narrow the rows.
 */
export function table(id, listed, rows, { csv, empty, order: usualOrder = "", total, searched = true }) {
  if (!rows.length) return note(searched && search() ? "Nothing here matches the search." : empty);
  const columns = listed.filter((spec) => !!spec);
  const order = chosen(`${id}.sort`) || usualOrder;
  const by = columns.find((spec) => keyOf(spec) === order.replace(/^-/, ""));
  const lastPage = Math.ceil(rows.length / PAGE_ROWS);
  const page = Math.min(lastPage, Math.max(1, Number.parseInt(chosen(`${id}.page`), 10) || 1));
  const shown = (by ? sorted(rows, by, order.startsWith("-")) : rows).slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS);
  const head = element(
    "thead",
    {},
    element(
      "tr",
      {},
      columns.map((spec) => heading(id, spec, order)),
    ),
  );
  const lines = shown.map((row) =>
    element(
      "tr",
      {},
      columns.map((spec) => cell(spec, spec.show(row))),
    ),
  );
  const whole = element("table", {}, head, element("tbody", {}, lines), total && totalRow(columns, total));
  return element(
    "div",
    { id: `${id}-table`, class: "table", tabindex: -1 },
    element("div", { class: "rows" }, whole),
    element("p", { class: "actions" }, pager(id, page, rows.length), csvButton(id, csv)),
  );
}
