// Jobs: those that wait and why, those that run, and those of a period.

import { chosen } from "./address.js";
import { detail, note, notes, section, some } from "./blocks.js";
import { cardsWanted, jobColumns, runningColumns, timeColumn, USE_NOTE } from "./columns.js";
import { choice } from "./controls.js";
import { part } from "./feeds.js";
import { pastJobTables } from "./past-jobs.js";
import { periodChoice } from "./periods.js";
import { seesPods } from "./rights.js";
import { holdings, pastJobs, waiting } from "./sources.js";
import { column, figure, prose, table } from "./table.js";
import { cards, counted, moment } from "./words.js";

// The operator's message names this many of the jobs that hold the cards.
const NAMED_IN_MESSAGE = 3;

/** @param {Schemas["Pending"]} data @param {AnyQuestion} question */
function waitingJobs(data, question) {
  const rows = data.jobs;
  /** @type {Columns<Schemas["WaitingEntry"]>} */
  const columns = [
    ...jobColumns(rows),
    figure("Cards", (job) => job.gpus, cards),
    timeColumn("Since", (job) => job.since),
    rows.some((job) => job.queue) &&
      column(
        "Queue",
        (job) => job.queue,
        (queue, job) => queue && [queue, job.ahead !== null && `, ${job.ahead} ahead`],
      ),
    column("Reason", (job) => job.reason),
    prose(
      "Why, and what would help",
      (job) => job.message,
      (message, job) => [
        message,
        job.holders.length > NAMED_IN_MESSAGE &&
          detail("Holding the cards: ", some(job.holders.map((holder) => `${holder.namespace}/${holder.workload}`))),
        job.freeAt && detail(`Their deadlines will have made room by ${moment(job.freeAt)}.`),
      ],
    ),
  ];
  const total = { cells: { Cards: cardsWanted(data.total) }, remark: counted(data.total.jobs, "job") };
  const options = { empty: data.when_empty ?? "", order: "-since", total, csv: { question, name: "waiting-pods" } };
  return [table("pending", columns, rows, options), notes(data.notes)];
}

/** @param {Schemas["Holdings"]} data @param {AnyQuestion} question */
function runningJobs(data, question) {
  const total = { row: data.total, remark: counted(data.total.jobs, "job") };
  const options = {
    empty: "No job holds a card.",
    order: "-allocated",
    total,
    csv: { question, name: "running-jobs" },
  };
  return [
    table("running", runningColumns(data), data.holdings, options),
    data.holdings.length > 0 && note(USE_NOTE),
    notes(data.notes),
  ];
}

export const jobsView = () => [
  seesPods() && [
    section("pending", "Waiting", part(waiting(), waitingJobs)),
    section(
      "running",
      "Running",
      choice("A row for each", "by", [
        ["job", "job"],
        ["pod", "pod"],
      ]),
      part(holdings(chosen("by") === "pod" ? { by: "job,pod,person" } : {}), runningJobs),
    ),
  ],
  section("past", "History", periodChoice(), part(pastJobs(), pastJobTables)),
];
