// The columns and links that several views have.

import { element, note } from "./dom.js";
import { link } from "./link.js";
import { exactly } from "./search.js";
import { rights } from "./sources.js";
import { column, figure } from "./table.js";
import { cards, counted, duration, hours, moment, money, percent, some } from "./words.js";

export const nodeLink = (name) => (rights.nodes ? link(name, { view: "node", node: name }) : name);

export const jobsLink = (field, value, text = value) => value && link(text, { view: "jobs", q: exactly(field, value) });

export const guess = (why) => element("span", { class: "guess", title: why }, "a guess");

export const trouble = (text) => element("strong", { class: "trouble" }, text);

export const notes = (all) => all.filter(Boolean).map((text) => note(text));

export const namespaceColumn = column("Namespace", (row) => row.namespace, (name) => jobsLink("namespace", name));
export const jobColumn = column("Job", (row) => row.workload);
export const personColumn = (rows) => rows.some((row) => row.user) && column("Person", (row) => row.user, (name) => jobsLink("person", name));
export const nodesColumn = column("Nodes", (row) => row.nodes[0], (_, row) => some(row.nodes.map(nodeLink), 2));

export const useColumns = (currency) => [
  figure("Allocated", (row) => row.held_gpus, cards),
  figure("Load", (row) => row.load, (load, row) => load === null ? null : [percent(load), row.used_is_card_load && " (card)", row.measured_gpus < row.held_gpus - 0.001 && ` (${counted(row.measured_gpus, "card")})`]),
  figure("Cost an hour", (row) => row.cost_per_hour, (cost, row) =>
    cost === null ? null : [money(cost, currency), row.priced_gpus < row.held_gpus - 0.001 && ` (${counted(row.priced_gpus, "card")})`]),
];

export const USE_NOTE = "Load covers only cards with a reading, and cost only cards with a price. If some cards are left out, the number covered is in brackets. A load marked (card) is measured on a shared card, and may be another job's work.";

export const runningColumns = (rows, currency) => [
  namespaceColumn,
  jobColumn,
  personColumn(rows),
  ...useColumns(currency),
  rows.some((row) => row.idle_seconds) && figure("Idle for", (row) => row.idle_seconds, duration),
  column("Model", (row) => row.models.join(", ")),
  nodesColumn,
  column("Since", (row) => row.since, moment),
  rows.some((row) => row.faults.length) &&
    column("Faults", (row) => row.faults[0]?.cause, (_, row) => some(row.faults.map((fault) => hitBy(fault.cause, !fault.exact)))),
];

export const hitBy = (cause, isGuess) => (isGuess ? [cause, " ", guess("The fault is on the job's node. It is unknown whether it is on one of the job's cards.")] : trouble(cause));

function hitJobs(fault, hidden) {
  const jobs = new Map((fault.pods ?? []).toReversed().map((pod) => [`${pod.namespace}/${pod.workload}`, pod]));
  const named = [...jobs].reverse().map(([name, pod]) => [
    jobsLink("job", pod.workload, name),
    pod.attribution === "Inferred" && [" ", guess("The job was on the node. It is unknown whether it had this card.")],
  ]);
  const listed = some(fault.pods_left_out ? [...named, "others"] : named, 5);
  if (!hidden.includes("faults.pods")) return listed ?? "none";
  return listed ? [listed, ", and perhaps jobs that you may not see"] : "not yours to see";
}

// `hidden` is that field of the answer.
export const faultColumns = (hidden) => [
  column("Card", (fault) => (fault.scope === "Node" ? "the node" : String(fault.cards[0])), (card, fault) =>
    [card, fault.attribution === "Inferred" && [" ", guess("A card is unhealthy, but it is unknown which one.")]]),
  column("What", (fault) => fault.cause, (cause, fault) => [
    element("b", {}, cause),
    `: ${fault.meaning}${fault.detail ? ` (${fault.detail})` : ""}. `,
    !fault.recovery && fault.action,
    element("small", {}, [fault.id, fault.uuid, fault.serial && `serial ${fault.serial}`].filter(Boolean).join(" · ")),
  ], "prose"),
  column("Started", (fault) => fault.start, moment),
  figure("Lasted", (fault) => fault.hours, hours),
  column("State", (fault) => fault.recovery ?? "", (recovery, fault) => (recovery === "Withdrawn" ? "Ended" : recovery ? `Ended: ${recovery}` : fault.severity === "Down" ? trouble("Unhealthy") : "Warning")),
  column("Jobs hit", (fault) => fault.pods?.length, (_, fault) => hitJobs(fault, hidden)),
];
