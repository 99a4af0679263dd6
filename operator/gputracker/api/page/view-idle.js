// Idle: whose cards do no work, which jobs may be stalled, and what `gputracker reclaim` would do.

import { note, notes, section, some, trouble } from "./blocks.js";
import { jobColumns, moneyColumn, nodesColumn, suspicionsOf } from "./columns.js";
import { element } from "./dom.js";
import { part } from "./feeds.js";
import { holdings, reclaim } from "./sources.js";
import { column, figure, prose, table } from "./table.js";
import { cards, duration } from "./words.js";

/** @typedef {Schemas["HolderRow"]} HolderRow */

const ACTIONS = {
  Stop: "Stop it",
  NextRun: "Stop it in a later run",
  Warn: "Warn its owner",
  Wait: "Wait",
  Keep: "Leave it",
};

/** @param {Schemas["Holdings"]} data @param {AnyQuestion} question */
function idleJobs(data, question) {
  /** @type {Columns<HolderRow>} */
  const columns = [
    ...jobColumns(data.holdings),
    figure("Idle cards", (row) => row.idle_gpus, cards),
    figure("Idle for", (row) => row.longest_idle_seconds, duration),
    figure("GPU-hours wasted", (row) => row.wasted_gpu_hours),
    moneyColumn("Cost of those", (row) => row.wasted_cost, data.currency),
    nodesColumn(),
  ];
  const options = {
    empty: "No job is known to hold an idle card.",
    total: { row: data.total },
    csv: { question, name: "idle-jobs" },
  };
  return [
    table("idle", columns, data.holdings, options),
    data.has_readings &&
      note("A card is idle after a quarter of an hour with a load under 5%. The cost is at today's prices."),
    notes(data.notes),
  ];
}

/** @param {Schemas["Holdings"]} data @param {AnyQuestion} question */
function suspectedJobs(data, question) {
  if (!data.has_readings) return note("This is unknown, because there are no readings of the cards.");
  const rows = data.holdings.filter((row) => row.suspicions?.length);
  const unchecked = data.holdings.filter((row) => !row.suspicions).map((row) => `${row.namespace}/${row.workload}`);
  /** @type {Columns<HolderRow>} */
  const columns = [
    ...jobColumns(rows),
    figure("Allocated", (row) => row.held_gpus, cards),
    column(
      "Suspected",
      (row) => suspicionsOf(row).join(", "),
      (words) => trouble(words),
    ),
    prose(
      "Why",
      (row) => row.suspicions?.[0]?.message,
      (_, row) => row.suspicions?.map(({ message }) => element("div", {}, message)),
    ),
  ];
  const csv = { question, query: { state: "suspected" }, name: "suspected-jobs" };
  return [
    table("suspected", columns, rows, { empty: "No job is known to be stalled or slow.", csv }),
    unchecked.length > 0 &&
      note(
        "These could not be checked, because their cards are shared, only a guess, or lack readings: ",
        some(unchecked),
        ".",
      ),
  ];
}

/** @param {Schemas["ReclaimPlan"]} data @param {AnyQuestion} question */
function plan(data, question) {
  /** @type {Columns<Schemas["ReclaimEntry"]>} */
  const columns = [
    ...jobColumns(data.jobs),
    figure("Cards", (job) => job.gpus, cards),
    figure("Idle for", (job) => job.idle_seconds, duration),
    column("It would", (job) => ACTIONS[job.action]),
    prose("Why", (job) => job.message),
  ];
  const empty = data.halted
    ? "It is unknown whether a job is idle."
    : "No job with readings has been idle for long enough.";
  return [table("reclaim", columns, data.jobs, { empty, csv: { question, name: "reclaim" } }), notes(data.notes)];
}

export const idleView = () => [
  section("idle", "Idle cards", part(holdings({ idle: true }), idleJobs)),
  section("suspected", "Possibly stalled or slow", part(holdings(), suspectedJobs)),
  section("reclaim", "What gputracker reclaim would do", note("This page changes nothing."), part(reclaim(), plan)),
];
