// How many jobs and nodes match the search now, whichever view is open.

import { link, search } from "./address.js";
import { element } from "./dom.js";
import { podNamespace, rights, seesFleet } from "./rights.js";
import { fleet, holdings, waiting } from "./sources.js";
import { cards, counted, percent } from "./words.js";

/** @param {Schemas["HolderRow"]} total */
function running(total) {
  const which =
    total.measured_gpus < total.held_gpus - 0.001 ? ` on the ${cards(total.measured_gpus)} with a reading` : "";
  const shared = total.used_is_card_load ? ", with other jobs' work on shared cards" : "";
  const use = total.load === null ? "" : `, at ${percent(total.load)} load${which}${shared}`;
  return `${counted(total.jobs, "running job")}${total.jobs ? ` with ${counted(total.held_gpus, "card")}${use}` : ""}`;
}

/** A count that is out of date is left out, as there is no room here to say so.
 * @template {Route} R @param {import("./feeds.js").Feed<R>} source */
const ifCurrent = (source) => (source.staleness ? null : source.data);

export function matches() {
  const [nodes, held, waits] = [seesFleet() && ifCurrent(fleet()), ifCurrent(holdings()), ifCurrent(waiting())];
  const links = [
    held && link(running(held.total), { view: "jobs" }),
    waits && link(counted(waits.total.jobs, "waiting job"), { view: "jobs" }),
    nodes && link(counted(nodes.totals.nodeCount, "node"), { view: "fleet" }),
  ];
  const listed = links.map((count) => count && element("span", {}, count));
  return element(
    "p",
    { id: "matches", role: "status" },
    element("b", {}, search(), podNamespace() && ` in ${podNamespace()}`),
    listed,
    link("Clear", rights.all_pods ? { q: "", namespace: "" } : { q: "" }),
  );
}
