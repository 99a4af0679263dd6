// Draws the view that the address names.

import { chosen, link, replace, search, typedSearch, unknownSettings } from "./address.js";
import { note, warning } from "./blocks.js";
import { dropDown } from "./controls.js";
import { byId, inputById, show } from "./dom.js";
import { drawing } from "./feeds.js";
import { matches } from "./matches.js";
import { problemWithTimes, timeZoneChoice } from "./periods.js";
import { goToStart, leavePosition, restorePosition } from "./position.js";
import { costNamespace, podNamespace, rights, seesCosts, seesFleet, seesNodes, seesPods } from "./rights.js";
import { signIn, takeLinkedToken } from "./sign-in.js";
import { adviceView } from "./view-advice.js";
import { budgetsView } from "./view-budgets.js";
import { costView } from "./view-cost.js";
import { demandView } from "./view-demand.js";
import { faultsView } from "./view-faults.js";
import { fitView } from "./view-fit.js";
import { fleetView } from "./view-fleet.js";
import { idleView } from "./view-idle.js";
import { jobsView } from "./view-jobs.js";
import { nodeView } from "./view-node.js";
import { teamsView } from "./view-teams.js";

// The operator is asked once typing has paused for this long.
const TYPING_PAUSE_MS = 250;

/**
 * @typedef {object} View
 * @property {string} name Its name in the address.
 * @property {string} [title] A view without one is not in the menu.
 * @property {() => Child} draw
 * @property {() => boolean} isAllowed
 * @property {() => string} [namespace] Returns the namespace that it is about, if it can be about one.
 */

/** @type {View[]} */
const VIEWS = [
  { name: "fleet", title: "Fleet", draw: fleetView, isAllowed: seesPods },
  {
    name: "jobs",
    title: "Jobs",
    draw: jobsView,
    isAllowed: seesCosts,
    namespace: () => (seesPods() ? podNamespace() : costNamespace()),
  },
  { name: "fit", title: "Will it fit", draw: fitView, isAllowed: seesPods },
  { name: "idle", title: "Idle", draw: idleView, isAllowed: seesPods, namespace: podNamespace },
  { name: "teams", title: "Teams", draw: teamsView, isAllowed: seesPods, namespace: podNamespace },
  { name: "cost", title: "Cost", draw: costView, isAllowed: seesCosts, namespace: costNamespace },
  { name: "budgets", title: "Budgets", draw: budgetsView, isAllowed: seesCosts, namespace: costNamespace },
  { name: "demand", title: "Demand", draw: demandView, isAllowed: () => rights.costs },
  { name: "faults", title: "Faults", draw: faultsView, isAllowed: seesNodes },
  { name: "advice", title: "Advice", draw: adviceView, isAllowed: seesPods, namespace: podNamespace },
  { name: "node", draw: nodeView, isAllowed: seesNodes },
];

let drawnPlace = "";
let typingTimer = 0;

/** An admin, a researcher and finance each start where their first question is answered. */
function firstView() {
  if (seesFleet()) return "fleet";
  if (seesPods()) return "jobs";
  return rights.costs ? "cost" : "faults";
}

/** @param {string} current @param {boolean} maySeeAll */
function namespaceChoice(current, maySeeAll) {
  /** @type {import("./controls.js").Option[]} */
  const options = rights.namespaces.map((name) => [name, name]);
  if (maySeeAll) options.unshift(["", "all namespaces"]);
  return dropDown("Namespace", current, options, (namespace) => ({ namespace }));
}

/** @param {View | undefined} view */
function content(view) {
  const problem = problemWithTimes();
  if (problem) return warning(problem, " ", link("Start again", { timezone: "", from: "", to: "" }));
  if (!view) return warning(`There is no view named "${chosen("view")}".`);
  if (!view.isAllowed()) return note("You may not see this view. It needs the right to list nodes, or pods.");
  const unknown = unknownSettings().join(", ");
  return [
    unknown && warning(`This page does not know ${unknown} in its address, and ignores it. Dates go in from and to.`),
    search() && seesPods() && matches(),
    view.draw(),
  ];
}

function draw() {
  if (byId("views").hidden) return drawing(() => show(byId("view")));
  const name = chosen("view").toLowerCase() || firstView();
  const view = VIEWS.find((candidate) => candidate.name === name);
  const menu = VIEWS.filter(({ title, isAllowed }) => title && isAllowed());
  show(
    byId("menu"),
    menu.map((item) => link(item.title, { view: item.name }, { "aria-current": item === view && "page" })),
  );
  const maySeeAll = rights.all_pods || (rights.costs && view?.namespace !== podNamespace);
  show(byId("scope"), view?.namespace && namespaceChoice(view.namespace(), maySeeAll));
  show(byId("zone"), timeZoneChoice());
  if (inputById("search").value !== typedSearch()) inputById("search").value = typedSearch();
  document.title = `${view?.title ?? chosen("node")} · gputracker`;
  // Nothing of one view, such as an opened list, is carried over into another.
  const place = `${name} ${chosen("node")}`;
  if (place !== drawnPlace) show(byId("view"));
  drawnPlace = place;
  drawing(() => show(byId("view"), content(view)));
  restorePosition();
}

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
byId("theme").addEventListener("click", () => {
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
});
byId("search").addEventListener("input", () => {
  replace({ q: inputById("search").value });
  clearTimeout(typingTimer);
  typingTimer = setTimeout(draw, TYPING_PAUSE_MS);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || (event.target instanceof Element && event.target.matches("input, textarea, select"))) return;
  event.preventDefault();
  byId("search").focus();
});
addEventListener("hashchange", (change) => {
  leavePosition();
  if (!takeLinkedToken()) draw();
  goToStart(change);
});
addEventListener("resize", draw);
addEventListener("redraw", draw);
if (!takeLinkedToken()) signIn();
