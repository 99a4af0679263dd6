// Faults: those that are open now, what keeps failing, and all faults of a period.

import { chosen, search } from "./address.js";
import { detail, notes, section, subheading, tiles, warning } from "./blocks.js";
import { nodeLink } from "./columns.js";
import { choice } from "./controls.js";
import { element } from "./dom.js";
import { faultTable, followLiveFaults } from "./fault-tables.js";
import { part } from "./feeds.js";
import { coverage, periodChoice, periodInFileName, periodLine, periodQuery } from "./periods.js";
import { pastFaults, recentFaults } from "./sources.js";
import { column, figure, table } from "./table.js";
import { hours, number, percent } from "./words.js";

/** @typedef {Schemas["FaultsAnswer"]} Faults */
/** @typedef {Question<"/api/v1/faults">} Asked */

/** Formats availability, never rounding it up to 100%. @param {number | null | undefined} share */
const availability = (share) => (share && share > 0.99999 && share < 1 ? "over 99.999%" : percent(share, 3));

/** @param {Faults} data @param {Asked} question */
function outages(data, question) {
  const meanings = new Map(data.faults.map((fault) => [fault.cause, fault.meaning]));
  /** @param {Schemas["Reliability"]} row */
  const causes = (row) =>
    Object.entries(row.causes).map(([cause, count]) =>
      element("div", {}, `${count} ${cause}`, detail(meanings.get(cause))),
    );
  /** @type {Columns<Schemas["Reliability"]>} */
  const columns = [
    data.by !== "model" &&
      column(
        "Node",
        (row) => row.node,
        (name) => name && nodeLink(name),
      ),
    data.by === "card" &&
      column(
        "Card",
        (row) => row.card,
        (card, row) => [card ?? "not named", detail(row.uuid)],
      ),
    column("Model", (row) => row.model),
    figure("Outages", (row) => row.outages),
    figure("GPU-hours lost", (row) => row.gpu_hours_lost),
    figure("Availability", (row) => row.availability, availability),
    figure("Between failures", (row) => row.mtbf_hours, hours),
    figure("To repair", (row) => row.mttr_hours, hours),
    column(
      "Causes",
      (row) => Object.keys(row.causes)[0],
      (first, row) => first && causes(row),
    ),
  ];
  return table("offenders", columns, data.rows, {
    empty: "No outage is on record for this period.",
    total: { row: data.total, remark: [!search() && "of all nodes, ", coverage(data)] },
    csv: { question, name: `outages-by-${data.by}-${periodInFileName(data)}` },
  });
}

/** @param {Faults} data @param {Asked} question */
function history(data, question) {
  const { total } = data;
  // Without history, having no fault on record does not mean that there was none.
  if (!total || !(data.has_history || data.faults.length)) {
    return [
      periodLine(data),
      data.source === "GPUNodes" && warning("It is unknown whether this period had faults."),
      notes(data.notes),
    ];
  }
  return [
    periodLine(data),
    tiles([
      { title: "Outages", value: number(total.outages), under: coverage(data) },
      { title: "Open at the period's end", value: number(total.lasting), isTrouble: total.lasting > 0 },
      { title: "GPU-hours lost", value: number(total.gpu_hours_lost, 1), under: coverage(data) },
      { title: "Availability", value: availability(total.availability) },
    ]),
    subheading("What keeps failing"),
    data.keeps_failing.slice(0, 5).map(({ message }) => warning(message)),
    outages(data, question),
    subheading("Faults in this period"),
    faultTable("all", data, question, "The history of this period has no fault."),
    notes(data.notes),
  ];
}

export function faultsView() {
  const recent = recentFaults({ search: search() });
  const past = pastFaults({ by: chosen("by") || "node", search: search(), ...periodQuery() });
  followLiveFaults(past, recent.data?.faults);
  const grouping = choice(
    "By",
    "by",
    ["node", "card", "model"].map((group) => [group, group]),
  );
  return [
    section(
      "broken",
      "Open now, or ended in the last hour",
      part(recent, (data, question) =>
        faultTable(
          "broken",
          data,
          question,
          "No node of the cluster has such a fault. Those of deleted nodes are in the history.",
        ),
      ),
    ),
    section("faults", "History", periodChoice(), grouping, part(past, history)),
  ];
}
