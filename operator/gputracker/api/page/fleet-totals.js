// The totals of the fleet's cards: as tiles, and grouped as `gputracker status` does.

import { chosen, exactly, link, search } from "./address.js";
import { note, notes, section, trouble, unbroken } from "./blocks.js";
import { choice, field } from "./controls.js";
import { part } from "./feeds.js";
import { seesFleet } from "./rights.js";
import { status } from "./sources.js";
import { column, figure, table } from "./table.js";
import { cards } from "./words.js";

/** @typedef {Schemas["GPUTotals"]} Totals */
/** @typedef {Totals & {name: string}} Group */

// `state` is the search that finds the nodes with such cards. A rare state is shown only if there are any.
const FIGURES = /** @type {const} */ ([
  { title: "Cards", key: "totalGPUs", state: "", isRare: false, isBad: false },
  { title: "Allocated", key: "allocatedGPUs", state: "allocated", isRare: false, isBad: false },
  { title: "Free", key: "schedulableGPUs", state: "free", isRare: false, isBad: false },
  { title: "Cordoned", key: "cordonedGPUs", state: "cordoned", isRare: true, isBad: false },
  { title: "Not Ready", key: "notReadyGPUs", state: "notready", isRare: true, isBad: true },
  { title: "Out of service", key: "outOfServiceGPUs", state: "outofservice", isRare: true, isBad: true },
  { title: "Unhealthy", key: "unhealthyGPUs", state: "unhealthy", isRare: false, isBad: true },
]);
/** @type {import("./controls.js").Option[]} */
const GROUPINGS = [
  ["model", "model"],
  ["pool", "pool"],
  ["driver", "driver"],
  ["cuda", "CUDA version"],
  ["zone", "zone"],
  ["block", "block"],
  ["rack", "rack"],
  ["clique", "NVLink domain"],
];

/** @param {Totals} totals */
const figuresOf = (totals) => FIGURES.filter(({ key, isRare }) => !isRare || totals[key]);

/**
 * @param {Totals} totals @param {{areLinks?: boolean, matching?: Totals}} [options] `matching` is for a search.
 * @returns {import("./blocks.js").Tile[]}
 */
export const totalTiles = (totals, { areLinks, matching } = {}) =>
  figuresOf(totals).map(({ title, key, state, isBad }) => ({
    title,
    value: areLinks
      ? link(cards(totals[key]) ?? "unknown", { q: state && exactly("state", state) })
      : cards(totals[key]),
    under: matching && `${cards(matching[key]) ?? "unknown"} on the matching nodes`,
    isTrouble: isBad && Boolean(totals[key]),
  }));

/** @param {Totals} whole @returns {Columns<Group>} */
export const totalColumns = (whole) => [
  figure("Nodes", (row) => row.nodeCount),
  "freeNodes" in whole && figure("Wholly free nodes", (row) => row.freeNodes),
  ...figuresOf(whole).map(({ title, key, isBad }) =>
    figure(
      title,
      (/** @type {Group} */ row) => row[key],
      (count) => (isBad && count ? trouble(cards(count)) : cards(count)),
    ),
  ),
];

/** @param {Schemas["Status"]} data @param {Question<"/api/v1/fleet/status">} question */
function groups(data, question) {
  const by = question.query.by ?? "";
  const byName = data.byModel ?? data.byDriver ?? data.byCuda ?? data.byPool ?? data.byZone ?? data.byPlace ?? {};
  const rows = Object.entries(byName).map(([name, totals]) => ({ ...totals, name }));
  const title = (GROUPINGS.find(([key]) => key === by)?.[1] ?? by).replace(/^./, (letter) => letter.toUpperCase());
  /** @param {string} name */
  const named = (name) => unbroken(data.byModel && seesFleet() ? link(name, { q: exactly("model", name) }) : name);
  /** @type {Columns<Group>} */
  const columns = [column(title, (row) => row.name, named), ...totalColumns(data)];
  const options = { empty: "No node has cards.", searched: seesFleet(), total: { row: { ...data, name: "" } } };
  return [
    table("groups", columns, rows, { ...options, csv: { question, name: `cards-by-${by}` } }),
    // The table of nodes has the other notes.
    (!seesFleet() || data.placeLabels) && notes(data.notes),
    !seesFleet() && search() && note("With your rights, the search does not narrow these totals."),
  ];
}

export function groupedTotals() {
  const by = chosen("by") || "model";
  const label = { value: by.startsWith("label:") ? by.slice("label:".length) : "", placeholder: "its key" };
  const choices = [
    choice("By", "by", GROUPINGS),
    field("or by a node label", label, (key) => ({ by: key && `label:${key}` })),
  ];
  return section(
    "groups",
    search() && seesFleet() ? "Cards of the matching nodes" : "Cards",
    choices,
    part(status(by), groups),
  );
}
