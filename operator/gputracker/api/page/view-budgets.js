// Budgets: what each has used, and when it runs out.

import { detail, note, notes, section, trouble, unbroken } from "./blocks.js";
import { part } from "./feeds.js";
import { budgets } from "./sources.js";
import { column, figure, prose, table } from "./table.js";
import { day, isUnknown, money, number } from "./words.js";

/** @typedef {Schemas["BudgetEntry"]} Budget */

/** @param {number | null | undefined} value @param {Budget} budget */
function amount(value, { currency }) {
  if (isUnknown(value)) return null;
  return currency ? money(value, currency) : `${number(value)}\u00a0GPU-hours`;
}

/** @param {number | null | undefined} value @param {Budget} budget @param {string} bound The word for a lower bound's use. */
function inexactAmount(value, budget, bound) {
  const qualifier = (budget.accuracy === "LowerBound" && bound) || (budget.accuracy === "Approximate" && "about");
  return isUnknown(value) ? "unknown" : [qualifier && `${qualifier} `, amount(value, budget)];
}

/** @param {Budget} budget @param {string | number} time */
const dayIn = (budget, time) => day(time, budget.timezone ?? "UTC");

/** @param {Budget} budget */
function runsOut(budget) {
  if (budget.exhausted) return trouble("exhausted");
  if (budget.runs_out_at)
    return trouble(budget.accuracy === "LowerBound" && "by ", unbroken(dayIn(budget, budget.runs_out_at)));
  if (budget.reason === "Ended") return "ended";
  if (budget.reason === "NotStarted") return "not started";
  return isUnknown(budget.runs_out_early) ? "unknown" : "not this period";
}

/** @param {Budget} budget */
const days = (budget) =>
  budget.start &&
  budget.end && [
    unbroken(dayIn(budget, budget.start)),
    " to ",
    unbroken(dayIn(budget, Date.parse(budget.end) - 1)),
    detail(budget.timezone),
  ];

/** @param {Schemas["BudgetsAnswer"]} data @param {AnyQuestion} question */
function answer(data, question) {
  /** @type {Columns<Budget>} */
  const columns = [
    column("Namespace", (budget) => budget.namespace),
    column("Budget", (budget) => budget.name),
    column(
      "Period",
      (budget) => budget.start,
      (_, budget) => days(budget),
    ),
    figure("Limit", (budget) => budget.limit, amount),
    figure(
      "Used",
      (budget) => budget.used,
      (used, budget) => inexactAmount(used, budget, "at least"),
    ),
    figure(
      "Remaining",
      (budget) => budget.remaining,
      (remaining, budget) => inexactAmount(remaining, budget, "at most"),
    ),
    column(
      "Runs out",
      (budget) => (budget.exhausted ? "0" : budget.runs_out_at),
      (_, budget) => runsOut(budget),
    ),
    data.budgets.some((budget) => budget.notes?.length) && prose("Notes", (budget) => budget.notes?.join(" ")),
  ];
  const empty = "There are no GPUBudgets. A team gets one with `kubectl apply`, like a ResourceQuota.";
  return [
    table("budgets", columns, data.budgets, { empty, csv: { question, name: "budgets" } }),
    data.budgets.length > 0 && note("A budget warns, and stops no job. Budgets may overlap, so they have no total."),
    notes(data.notes),
  ];
}

export const budgetsView = () => section("budgets", "Budgets", part(budgets(), answer));
