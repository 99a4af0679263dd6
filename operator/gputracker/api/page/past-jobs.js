// The tables of a period's jobs: those that had cards, their pods, and those that never started.

import { search } from "./address.js";
import { detail, guess, notes, subheading, trouble } from "./blocks.js";
import { hitBy, jobColumns, moneyColumn, nodeLink, nodesColumn, timeColumn } from "./columns.js";
import { coverage, periodInFileName, periodLine } from "./periods.js";
import { reasons } from "./sources.js";
import { column, figure, prose, table } from "./table.js";
import { cards, counted, duration, gib, money, number, percent } from "./words.js";

/** @typedef {Schemas["JobsAnswer"]} Jobs */

const ORDINARY_OUTCOMES = ["Running", "Completed", "Deleted", "Released", "Unknown"];

/** @template {Schemas["PastJob" | "PastPod"]} Run @returns {Columns<Run>} */
const outcomeColumns = () => [
  column(
    "Outcome",
    (run) => run.outcome,
    (outcome, run) => {
      if (ORDINARY_OUTCOMES.includes(outcome)) return outcome;
      return [trouble(outcome), outcome === "Failed" && run.exit_code ? detail(`exit code ${run.exit_code}`) : null];
    },
  ),
  timeColumn("Started", (run) => run.started),
  timeColumn("Ended", (run) => run.ended),
];

/** @template {Schemas["PastJob" | "PastPod"]} Run @param {string} currency @returns {Columns<Run>} */
const useColumns = (currency) => [
  figure("Cards", (run) => run.gpus, cards),
  figure("GPU-hours", (run) => run.gpu_hours),
  figure(
    "Load",
    (run) => run.mean_load,
    (load) => percent(load),
  ),
  figure("Peak memory", (run) => run.peak_memory_bytes, gib),
  moneyColumn("Cost", (run) => run.cost, currency),
];

/** @param {Schemas["PastJob"]} job */
function faultsOf(job) {
  const byCause = Map.groupBy(job.faults, (fault) => fault.cause);
  return [...byCause.values()].map(
    (faults) =>
      faults[0] &&
      hitBy(
        faults[0],
        faults.some((fault) => fault.hit === "Exact"),
      ),
  );
}

/** @param {Jobs} data @param {AnyQuestion} question */
function jobs(data, question) {
  /** @type {Columns<Schemas["PastJob"]>} */
  const columns = [
    ...jobColumns(data.jobs),
    ...outcomeColumns(),
    figure("Waited", (job) => job.waited_seconds, duration),
    figure("Ran", (job) => job.ran_seconds, duration),
    ...useColumns(data.currency),
    nodesColumn(),
    data.jobs.some((job) => job.faults.length) &&
      column(
        "Faults",
        (job) => job.faults[0]?.cause,
        (first, job) => first && faultsOf(job),
      ),
  ];
  const sums = data.total;
  const unpriced =
    sums && sums.unpriced_gpu_hours > 0.005 && detail(`${number(sums.unpriced_gpu_hours)} hours have no price`);
  const total = sums && {
    cells: { "GPU-hours": number(sums.gpu_hours), Cost: [money(sums.cost, data.currency), unpriced] },
    remark: [counted(sums.jobs, "job"), ", ", coverage(data)],
  };
  const empty = "The history of this period has no job that had a card.";
  return table("past", columns, data.jobs, {
    empty,
    order: "-started",
    total,
    csv: { question, name: `jobs-${periodInFileName(data)}` },
  });
}

/** @param {Jobs} data @param {AnyQuestion} question */
function pods(data, question) {
  /** @type {Columns<Schemas["PastPod"]>} */
  const columns = [
    column("Pod", (pod) => pod.name),
    ...outcomeColumns(),
    column("Node", (pod) => pod.node, nodeLink),
    column(
      "Card numbers",
      (pod) => pod.cards.join(", "),
      (numbers, pod) => [numbers, pod.attribution === "Inferred" && guess("No exporter has named the pod's cards.")],
    ),
    ...useColumns(data.currency),
  ];
  const csv = { question, query: { table: "pods" }, name: `pods-${periodInFileName(data)}` };
  return table(
    "pods",
    columns,
    data.jobs.flatMap((job) => job.pods),
    { order: "-started", csv },
  );
}

/** @param {Jobs} data @param {AnyQuestion} question */
function unstartedJobs(data, question) {
  const meanings = reasons().data?.reasons;
  /** @type {Columns<Schemas["UnstartedJob"]>} */
  const columns = [
    ...jobColumns(data.not_started),
    column("Outcome", (job) => job.outcome),
    timeColumn("Submitted", (job) => job.submitted),
    figure("Waited", (job) => job.waited_seconds, duration),
    figure("Cards", (job) => job.waits.at(-1)?.gpus, cards),
    column("Model", (job) => job.waits.at(-1)?.asked_models.join(", ") || "any"),
    prose(
      "Last reason",
      (job) => job.waits.at(-1)?.reason,
      (reason) => reason && [reason, detail(meanings?.[reason])],
    ),
  ];
  const csv = { question, query: { table: "not-started" }, name: `jobs-not-started-${periodInFileName(data)}` };
  return table("unstarted", columns, data.not_started, { order: "-submitted", csv });
}

/** @param {Jobs} data @param {AnyQuestion} question */
export const pastJobTables = (data, question) => [
  periodLine(data),
  data.total && jobs(data, question),
  notes(data.notes),
  search() && data.jobs.length > 0 && [subheading("Their pods"), pods(data, question)],
  data.not_started.length > 0 && [subheading("Jobs that did not start"), unstartedJobs(data, question)],
];
