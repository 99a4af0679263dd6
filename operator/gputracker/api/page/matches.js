// How many jobs and nodes match the search now, whichever view is open.

import { element } from "./dom.js";
import { link } from "./link.js";
import { search } from "./search.js";
import { fleet, holdings, seesFleet, waiting } from "./sources.js";
import { cards, counted, percent } from "./words.js";

function running(total) {
  const which = total.measured_gpus < total.held_gpus - 0.001 ? ` on the ${cards(total.measured_gpus)} with a reading` : "";
  const shared = total.used_is_card_load ? ", with other jobs' work on shared cards" : "";
  const use = total.load === null ? "" : `, at ${percent(total.load)} load${which}${shared}`;
  return `${counted(total.jobs, "running job")}${total.jobs ? ` with ${counted(total.held_gpus, "card")}${use}` : ""}`;
}

export function matches() {
  const [nodes, held, waits] = [seesFleet() && fleet().data, holdings().data, waiting().data];
  const links = [
    held && link(running(held.total), { view: "jobs" }),
    waits && link(counted(waits.jobs.length, "waiting job"), { view: "jobs" }),
    nodes && link(counted(nodes.totals.nodeCount, "node"), { view: "fleet" }),
  ];
  const listed = links.filter(Boolean).map((part) => element("span", {}, part));
  return element("p", { id: "matches", role: "status" }, element("b", {}, search()), listed, link("Clear", { q: "" }));
}
