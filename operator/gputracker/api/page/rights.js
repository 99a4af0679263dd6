// What the viewer may see, and which namespace the views are about.

import { chosen } from "./address.js";

/** As /api/v1/fleet/access has returned them. @type {Schemas["CallerAccess"]} */
export const rights = { nodes: false, all_pods: false, namespaces: [], costs: false, report_labels: [] };

export const seesNodes = () => rights.nodes;
export const seesFleet = () => rights.nodes && rights.all_pods;
export const seesPods = () => rights.all_pods || rights.namespaces.length > 0;
export const seesCosts = () => rights.costs || seesPods();

/** A viewer who may not see all namespaces sees one at a time. @param {boolean} seesAll */
const chosenNamespace = (seesAll) => chosen("namespace").toLowerCase() || (seesAll ? "" : (rights.namespaces[0] ?? ""));

/** The namespace of the questions about present pods. Empty: all namespaces. */
export const podNamespace = () => chosenNamespace(rights.all_pods);

/** The namespace of the questions about cost, which finance may ask for all namespaces. */
export const costNamespace = () => chosenNamespace(rights.all_pods || rights.costs);
