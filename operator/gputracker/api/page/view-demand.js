// Demand: whether a model had too few cards in a period, and what would have helped.

import { detail, note, notes, section, some, subheading, trouble } from "./blocks.js";
import { part } from "./feeds.js";
import { coverage, coveredPart, periodChoice, periodInFileName, periodLine } from "./periods.js";
import { demand, reasons } from "./sources.js";
import { column, figure, prose, table } from "./table.js";
import { duration, isUnknown, number, percent } from "./words.js";

/** A model's row, or the total. @typedef {Schemas["DemandFigures"] & Partial<Schemas["ModelDemand"]>} Row */

/** @type {Column<Row>} */
const MODEL = column("Model", (row) => row.model ?? "no model suited");

/** @param {number | null} seconds @param {boolean} isLowerBound */
const wait = (seconds, isLowerBound) => !isUnknown(seconds) && [isLowerBound && "at least ", duration(seconds)];

/** Only a model that was never or always full has 0% or 100%. @param {number | null | undefined} share */
function fullShare(share) {
  if (share && share < 0.01) return "under 1%";
  return share && share > 0.99 && share < 1 ? "over 99%" : percent(share);
}

/** @param {string} title @param {(row: Row) => number | null | undefined} value @returns {Column<Row>} */
const gpuHours = (title, value) => figure(title, value, (hours) => number(hours, 1));

/** @type {Columns<Row>} */
const SUMMARY = [
  MODEL,
  figure(
    "Cards",
    (row) => row.mean_cards,
    (count) => number(count, 1),
  ),
  figure("Time without one free card", (row) => row.full_share, fullShare),
  figure("Jobs started", (row) => row.jobs.started),
  figure("Still waiting", (row) => row.jobs.still_waiting),
  figure("Gave up", (row) => row.jobs.withdrawn),
  figure(
    "Median wait",
    (row) => row.jobs.median_seconds,
    (seconds, row) => wait(seconds, row.jobs.median_is_lower_bound),
  ),
  figure(
    "Nine in ten within",
    (row) => row.jobs.p90_seconds,
    (seconds, row) => wait(seconds, row.jobs.p90_is_lower_bound),
  ),
  column("Finding", (row) => row.finding_in_words),
];

/** @returns {Columns<Row>} */
function waitingColumns() {
  const meanings = reasons().data?.reasons;
  /** @param {Schemas["ReasonHours"]} hours */
  const explained = ({ reason, gpu_hours }) => [`${reason}: ${number(gpu_hours, 1)}`, detail(meanings?.[reason])];
  return [
    MODEL,
    gpuHours("All", (row) => row.waiting?.gpu_hours),
    gpuHours("For cards", (row) => row.waiting?.cards_gpu_hours),
    gpuHours("For quota", (row) => row.waiting?.quota_gpu_hours),
    gpuHours("Mistakes in the job", (row) => row.waiting?.mistake_gpu_hours),
    gpuHours("Other", (row) => row.waiting?.other_gpu_hours),
    gpuHours("Shortage", (row) => row.waiting?.shortage_gpu_hours),
    gpuHours("Idle cards could cover", (row) => row.waiting?.idle_could_cover_gpu_hours),
    prose(
      "Reasons",
      (row) => row.waiting?.reasons[0]?.reason,
      (_, row) => some(row.waiting?.reasons.map(explained) ?? [], 1),
    ),
  ];
}

/** @type {Columns<Row>} */
const CARDS = [
  MODEL,
  gpuHours("Capacity", (row) => row.cards.capacity_gpu_hours),
  gpuHours("Allocated", (row) => row.cards.allocated_gpu_hours),
  gpuHours("Idle", (row) => row.cards.idle_gpu_hours),
  gpuHours("Fully idle", (row) => row.cards.fully_idle_gpu_hours),
  gpuHours("Free", (row) => row.cards.free_gpu_hours),
  gpuHours("Fragmented", (row) => row.cards.fragmented_gpu_hours),
  gpuHours("Unavailable", (row) => row.cards.unavailable_gpu_hours),
  gpuHours("Unhealthy", (row) => row.cards.unhealthy_gpu_hours),
];

/** @param {Schemas["DemandAnswer"]} data @param {AnyQuestion} question */
function answer(data, question) {
  if (!data.total) return [periodLine(data), notes(data.notes)];
  const options = {
    empty: "The history of this period has no card and no wait.",
    csv: { question, name: `demand-${periodInFileName(data)}` },
  };
  const waitsCovered =
    data.without_waits.length > 0 && trouble(`for only ${coveredPart(data.waits_covered_hours, data.period_hours)}`);
  const ofWaits = { ...options, total: { row: data.total, remark: waitsCovered || coverage(data) } };
  return [
    periodLine(data),
    table("demand", SUMMARY, data.models, ofWaits),
    note(
      "A wait lasts from submission to the first card. A job may wait although one card is free, if it needs more. A finding is a rule of thumb, from the figures below.",
    ),
    subheading("GPU-hours of waiting"),
    table("waits", waitingColumns(), data.models, ofWaits),
    note(
      "These are the cards that jobs asked for, times the hours they waited. The shortage is the waits for cards, plus the waits for quota that the free cards could not have served either.",
    ),
    subheading("GPU-hours of the cards"),
    table("supply", CARDS, data.models, { ...options, total: { row: data.total, remark: coverage(data) } }),
    note(
      "Idle is allocated but not used, and fully idle is a load under 5% for an hour. Fragmented cards were free while a job waited, but spread over too many nodes. A dash means unknown.",
    ),
    notes(data.notes),
  ];
}

export const demandView = () => section("demand", "Were there enough cards?", periodChoice(), part(demand(), answer));
