// Advice: what would lower the bill, kept apart from what only frees capacity.

import { jobsLink, nodeLink, notes } from "./columns.js";
import { element, note, section } from "./dom.js";
import { part } from "./feeds.js";
import { advice } from "./sources.js";
import { column, figure, prose, table } from "./table.js";

const isNode = (entry) => entry.target.type === "node";

function what(reason, entry) {
  const caveat = !entry.applicable && ` It must be applied by hand. ${entry.why_not_applicable}.`;
  return [reason, element("small", {}, `Confidence: ${entry.confidence}.`, caveat, ` ${entry.id}`)];
}

const columns = (title, key) => [
  column("For", (entry) => entry.target.name, (name, entry) => (isNode(entry) ? nodeLink(name) : jobsLink("job", name, `${entry.target.namespace}/${name}`))),
  prose("What to do", (entry) => entry.reason, what),
  column("Regains", (entry) => entry.potential_savings.capacity),
  figure(title, (entry) => entry.potential_savings[`${key}_per_month`], (_, entry) => entry.potential_savings[key]),
];

function answer(data) {
  const [saving, freeing] = [true, false].map((lowers) => data.recommendations.filter((entry) => entry.potential_savings.lowers_bill === lowers));
  return [
    element("h3", {}, "Money saved"),
    note("The bill falls only when a node is removed."),
    table("saving", columns("Saves", "cost"), saving, { empty: "There is no such advice." }),
    element("h3", {}, "Capacity regained"),
    note("Other jobs can use this capacity. You still pay for it, so its worth is not a saving."),
    table("freeing", columns("Worth", "capacity_worth"), freeing, { empty: "There is no such advice." }),
    notes([data.message, ...data.notes]),
  ];
}

export const adviceView = () => section("advice", "Advice", part(advice(), answer));
