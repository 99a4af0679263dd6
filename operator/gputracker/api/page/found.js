// What the search has found in the present, whichever view is open.

import { element } from "./dom.js";
import { chosen, link } from "./link.js";
import { fleet, foundNodes, holdings, runningJobs, seesFleet, waiting, waitingJobs } from "./sources.js";
import { cards, counted, percent, sum } from "./words.js";

function running(jobs) {
  const [held, measured, used] = ["held_gpus", "measured_gpus", "used_gpus"].map((key) => sum(jobs, key));
  const which = measured < held - 0.001 ? ` on the ${cards(measured)} with a reading` : "";
  const shared = jobs.some((job) => job.used_is_card_load) ? ", with other jobs' work on shared cards" : "";
  const use = measured ? `, at ${percent(used / measured)} load${which}${shared}` : "";
  return `${counted(jobs.length, "running job")}${jobs.length ? ` with ${counted(held, "card")}${use}` : ""}`;
}

export function found() {
  const [nodes, held, waits] = [seesFleet() && fleet().data, holdings().data, waiting().data];
  const parts = [
    held && link(running(runningJobs(held)), { view: "jobs" }),
    waits && link(counted(waitingJobs(waits).length, "waiting job"), { view: "jobs" }),
    nodes && link(counted(foundNodes(nodes).length, "node"), { view: "fleet" }),
  ];
  const listed = parts.filter(Boolean).map((one) => element("span", {}, one));
  return element("p", { id: "found", role: "status" }, element("b", {}, chosen("q")), listed, link("Clear", { q: "" }));
}
