// The tables of faults, which the view of all faults and that of a node share.

import { detail, guess, some, trouble } from "./blocks.js";
import { jobLink, nodeLink, timeColumn } from "./columns.js";
import { periodInFileName } from "./periods.js";
import { column, figure, prose, table } from "./table.js";
import { hours } from "./words.js";

/** @typedef {Schemas["FaultEntry"]} Fault */

// The database has a fault's start or end at most five seconds after its GPUNode.
const RECORDED_AFTER_MS = 6000;

/** @type {Record<string, string>} */
const RECOVERIES = {
  Withdrawn: "Ended",
  Reboot: "Ended with a reboot",
  Replaced: "Ended: the card was replaced",
  Admin: "Ended by an admin",
  Momentary: "A single event",
  NodeRemoved: "Ended: the node was removed",
  Unknown: "Its end was not seen",
};

/** @param {Fault} fault */
function state({ recovery, severity }) {
  if (recovery) return RECOVERIES[recovery] ?? `Ended: ${recovery}`;
  return severity === "Down" ? trouble("Unhealthy") : "Warning";
}

/** @param {Fault} fault @param {boolean} isSomeHidden */
function hitJobs(fault, isSomeHidden) {
  // The certain hits come first, and a job is certain if any of its pods is.
  const byJob = Map.groupBy(fault.pods ?? [], (pod) => `${pod.namespace}/${pod.workload}`);
  const named = [...byJob].map(
    ([name, [pod]]) =>
      pod && [
        jobLink(pod.namespace, pod.workload, name),
        pod.attribution === "Inferred" && guess("The job was on the node. It is unknown whether it had this card."),
      ],
  );
  const listed = some(fault.pods_left_out ? [...named, "others"] : named, 5);
  if (!isSomeHidden) return listed ?? "none";
  return listed ? [listed, ", and perhaps jobs that you may not see"] : "not yours to see";
}

/** @param {Fault} fault */
function description(fault) {
  const identity = [
    fault.id,
    fault.uuid,
    fault.serial && `serial ${fault.serial}`,
    fault.pci_address && `PCI ${fault.pci_address}`,
  ];
  return [
    `${fault.cause}: ${fault.meaning}${fault.detail ? ` (${fault.detail})` : ""}. `,
    !fault.recovery && fault.action,
    detail(identity.filter(Boolean).join(" · ")),
  ];
}

/**
 * Lists the open faults first, and then the latest.
 * @param {string} id @param {Schemas["FaultsAnswer"]} data @param {Question<"/api/v1/faults">} question
 * @param {string} empty
 */
export function faultTable(id, data, question, empty) {
  const isOfOneNode = Boolean(question.query.node);
  /** @type {Columns<Fault>} */
  const columns = [
    !isOfOneNode && column("Node", (fault) => fault.node, nodeLink),
    column(
      "Card",
      (fault) => (fault.scope === "Node" ? "the node" : String(fault.cards[0])),
      (card, fault) => [
        card,
        fault.attribution === "Inferred" && guess("A card is unhealthy, but it is unknown which one."),
      ],
    ),
    prose(
      "What",
      (fault) => fault.cause,
      (_, fault) => description(fault),
    ),
    timeColumn("Started", (fault) => fault.start),
    timeColumn("Ended", (fault) => fault.end),
    figure("Lasted", (fault) => fault.hours, hours),
    column(
      "State",
      (fault) => fault.recovery ?? fault.severity,
      (_, fault) => state(fault),
    ),
    column(
      "Jobs hit",
      (fault) => fault.pods?.length,
      (_, fault) => hitJobs(fault, Boolean(data.hidden?.includes("faults.pods"))),
    ),
  ];
  const rows = data.faults.toReversed().sort((first, second) => Number(!second.recovery) - Number(!first.recovery));
  const name = ["faults", question.query.node, periodInFileName(data)].filter(Boolean).join("-");
  return table(id, columns, rows, { empty, searched: !isOfOneNode, csv: { question, query: { by: "" }, name } });
}

/** The open faults that each feed of history was last asked for. @type {WeakMap<object, string>} */
const lastOpen = new WeakMap();

/**
 * Asks the history again as soon as a fault opens or ends, and not only a minute later.
 * @param {import("./feeds.js").Feed<"/api/v1/faults">} history @param {Fault[] | undefined} liveFaults
 */
export function followLiveFaults(history, liveFaults) {
  if (!liveFaults) return;
  const open = liveFaults.map((fault) => `${fault.id} ${fault.recovery}`).join();
  if ((lastOpen.get(history) ?? open) !== open) {
    history.askAgain();
    setTimeout(() => history.askAgain(), RECORDED_AFTER_MS);
  }
  lastOpen.set(history, open);
}
