// Advice: what would lower the bill, kept apart from what only frees capacity.

import { detail, note, notes, section, subheading } from "./blocks.js";
import { jobLink, moneyColumn, nodeLink } from "./columns.js";
import { part } from "./feeds.js";
import { advice } from "./sources.js";
import { column, prose, table } from "./table.js";

/** @typedef {Schemas["AdviceEntry"]} Entry */

/** @param {Entry} entry */
const target = ({ target: { type, namespace, name } }) =>
  namespace ? jobLink(namespace, `${type}/${name}`, `${namespace}/${name}`) : nodeLink(name);

/** @param {Entry} entry */
function whatToDo(entry) {
  const caveat = !entry.applicable && ` It must be applied by hand. ${entry.why_not_applicable}.`;
  return [entry.reason, detail(`Confidence: ${entry.confidence}.`, caveat, ` ${entry.id}`)];
}

/** @param {Schemas["Advice"]} data @param {AnyQuestion} question */
function answer(data, question) {
  /** @type {Columns<Entry>} */
  const common = [
    column(
      "For",
      (entry) => entry.target.name,
      (_, entry) => target(entry),
    ),
    prose(
      "What to do",
      (entry) => entry.reason,
      (_, entry) => whatToDo(entry),
    ),
    column("Regains", (entry) => entry.potential_savings.capacity),
  ];
  const byBill = Map.groupBy(data.recommendations, (entry) => entry.potential_savings.lowers_bill);
  /** @param {string} state */
  const optionsFor = (state) => ({
    empty: "There is no such advice.",
    csv: { question, query: { state }, name: `advice-${state}` },
  });
  return [
    subheading("Money saved"),
    note("The bill falls only when a node is removed."),
    table(
      "saving",
      [...common, moneyColumn("Saves a month", (entry) => entry.potential_savings.cost_per_month, data.currency)],
      byBill.get(true) ?? [],
      optionsFor("saving"),
    ),
    subheading("Capacity regained"),
    note("Other jobs can use this capacity. You still pay for it, so its worth is not a saving."),
    table(
      "freeing",
      [
        ...common,
        moneyColumn("Worth a month", (entry) => entry.potential_savings.capacity_worth_per_month, data.currency),
      ],
      byBill.get(false) ?? [],
      optionsFor("freeing"),
    ),
    data.recommendations.length > 1 && note("There is no total, because two pieces of advice may free the same cards."),
    notes([data.message, ...(data.notes ?? [])]),
  ];
}

export const adviceView = () => section("advice", "Advice", part(advice(), answer));
