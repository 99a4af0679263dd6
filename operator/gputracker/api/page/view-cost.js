// Cost: GPU-hours and money over a period, and their balance with what the nodes had.

import { chosen, link } from "./address.js";
import { note, notes, section, subheading, tiles, trouble, unbroken, warning } from "./blocks.js";
import { moneyColumn, nodeLink } from "./columns.js";
import { choice } from "./controls.js";
import { dailyChart } from "./cost-chart.js";
import { part } from "./feeds.js";
import { coverage, periodChoice, periodInFileName, periodLine } from "./periods.js";
import { rights } from "./rights.js";
import { report } from "./sources.js";
import { column, figure, table } from "./table.js";
import { isUnknown, money, number } from "./words.js";

/** @typedef {Schemas["ReportAnswer"]} Report */
/** @typedef {Schemas["ReportRow"]} Row */
/** @typedef {Question<"/api/v1/report">} Asked */

/** The titles of the groups that a report has. Any other key of a row is a pod label's. */
const GROUPS = new Map([
  ["namespace", "Namespace"],
  ["workload", "Job"],
  ["user", "Person"],
  ["queue", "Queue"],
  ["model", "Model"],
  ["node", "Node"],
  ["month", "Month"],
  ["week", "Week"],
  ["day", "Day"],
]);
const OTHER_KEYS = new Map([
  ["namespace_uid", "Namespace UID"],
  ["cluster", "Cluster"],
]);
const BALANCE_PARTS = /** @type {const} */ ([
  ["held", "Allocated"],
  ["free", "Free"],
  ["stranded", "Unallocatable"],
  ["down", "Unavailable"],
]);

/** @param {Report} data @param {Asked} question @param {string} subject */
const fileName = (data, question, subject) =>
  [subject, question.query.namespace, question.query.search && "filtered", periodInFileName(data)]
    .filter(Boolean)
    .join("-");

/** @param {string} key @returns {Column<Row>} */
function groupColumn(key) {
  const title = GROUPS.get(key) ?? OTHER_KEYS.get(key);
  /** @param {Record<string, unknown>} row */
  const nameIn = (row) => String(row[key] ?? "");
  return column(title ?? `Label ${key.replace(/^label:/, "")}`, nameIn, (name) => {
    if (!name) return title ? "none" : "without the label";
    if (key === "namespace") return unbroken(link(name, { namespace: name }));
    return key === "node" ? nodeLink(name) : unbroken(name);
  });
}

/** @param {Report} data */
function totals(data) {
  const { total, currency } = data;
  const unpriced =
    total.unpriced_gpu_hours > 0.005 && trouble(`${number(total.unpriced_gpu_hours)} GPU-hours have no price`);
  const cost = money(total.cost, currency) ?? (data.rows.length ? "no price" : money(0, currency));
  return tiles([
    { title: "GPU-hours allocated", value: number(total.held_gpu_hours, 1), under: coverage(data) },
    { title: "Cost", value: cost, under: [coverage(data), unpriced && ["; ", unpriced]] },
    data.rows.length > 0 && { title: "Of that, idle", value: money(total.idle_cost, currency) },
    "total_cost" in total && {
      title: "With cards not allocated",
      value: money(total.total_cost, currency),
      under: coverage(data),
    },
  ]);
}

/** @param {Report} data @param {Asked} question */
function spending(data, question) {
  const { rows, total, currency } = data;
  if (isUnknown(total.held_gpu_hours)) return [periodLine(data), notes(data.notes)];
  // A total of 0 would be a guess: the name may be mistyped, or be of a kind that the history does not record.
  if (!rows.length && (question.query.search || question.query.namespace)) {
    return [
      periodLine(data),
      warning("The history of this period has nothing for this namespace or search."),
      notes(data.notes),
    ];
  }
  const isShared = "total_cost" in total;
  /** @type {Columns<Row>} */
  const columns = [
    ...data.by.map(groupColumn),
    figure("GPU-hours", (row) => row.held_gpu_hours),
    figure("Used", (row) => row.used_gpu_hours),
    figure("Idle", (row) => row.idle_gpu_hours),
    moneyColumn("Cost", (row) => row.cost, currency),
    moneyColumn("Of that, idle", (row) => row.idle_cost, currency),
    total.unpriced_gpu_hours > 0 && figure("Hours without a price", (row) => row.unpriced_gpu_hours),
    isShared && moneyColumn("Share of cards not allocated", (row) => row.shared_cost, currency),
    isShared && moneyColumn("Total cost", (row) => row.total_cost, currency),
    "regained_gpu_hours" in total && figure("GPU-hours regained", (row) => row.regained_gpu_hours),
  ];
  const csv = { question, name: fileName(data, question, `cost-by-${question.query.by}`) };
  const empty = "The history of this period has no allocation.";
  return [
    periodLine(data),
    totals(data),
    table("cost", columns, rows, { empty, csv, total: { row: total, remark: coverage(data) } }),
    notes(data.notes),
    data.prices.length > 0 && [
      subheading("Prices used"),
      data.balance && note("These are the hours of all priced cards, also free ones and those of other teams."),
      prices(data, question),
    ],
  ];
}

/** @param {Report} data @param {Asked} question */
function prices(data, question) {
  /** @type {Columns<Schemas["UsedPrice"]>} */
  const columns = [
    column("Model", (price) => price.model),
    figure(
      "Per GPU-hour",
      (price) => price.price,
      (price) => money(price, data.currency, 6),
    ),
    figure("GPU-hours", (price) => price.gpu_hours),
    column("Source", (price) => (price.rule ? `price rule ${price.rule}` : "recorded at the time")),
  ];
  const csv = { question, query: { table: "prices" }, name: fileName(data, question, "prices") };
  return table("prices", columns, data.prices, { csv });
}

/** @param {Report} data @param {Asked} question */
function balance(data, question) {
  const sums = data.balance;
  if (!sums) return null;
  const rows = BALANCE_PARTS.map(([key, word]) => ({
    word,
    hours: sums[`${key}_gpu_hours`],
    cost: sums[`${key}_cost`],
  }));
  /** @type {Columns<{word: string, hours: number | null, cost: number | null}>} */
  const columns = [
    column("Cards that were", (row) => row.word),
    figure("GPU-hours", (row) => row.hours),
    moneyColumn("Cost", (row) => row.cost, data.currency),
  ];
  const total = { row: { word: "", hours: sums.capacity_gpu_hours, cost: sums.capacity_cost }, remark: coverage(data) };
  const csv = { question, query: { table: "balance" }, name: fileName(data, question, "balance") };
  return [
    subheading(data.balance_ignores.length ? "The balance of all pods, not only those that match" : "The balance"),
    table("balance", columns, rows, { total, csv }),
    note(
      "Unavailable cards were unhealthy, or on a node that took no pods. Unallocatable is the part of a split card that is in no slice.",
    ),
  ];
}

export function costView() {
  /** @type {import("./controls.js").Option[]} */
  const groupings = [...GROUPS].map(([key, title]) => [key, title.toLowerCase()]);
  for (const label of rights.report_labels) groupings.push([`label:${label}`, `the label ${label}`]);
  const choices = [
    periodChoice(),
    choice("By", "by", groupings),
    rights.costs &&
      choice("Cards not allocated are", "unheld", [
        ["apart", "kept apart"],
        ["shared", "shared out"],
      ]),
    choice("Hours regained from idle jobs", "regained", [
      ["no", "not shown"],
      ["yes", "shown"],
    ]),
  ];
  const asked = {
    by: chosen("by") || "namespace",
    share_unheld: chosen("unheld") === "shared",
    regained: chosen("regained") === "yes",
  };
  return [
    section("cost", "Cost", choices, part(report(asked), spending)),
    section(
      "days",
      "Day by day",
      part(report({ by: "day" }), (data, question) => [
        dailyChart(data, { question, name: fileName(data, question, "cost-by-day") }),
        balance(data, question),
      ]),
    ),
  ];
}
