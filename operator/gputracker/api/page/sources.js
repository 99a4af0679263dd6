// What the views ask the operator, within the viewer's rights.

import { search } from "./address.js";
import { question } from "./api.js";
import { feed } from "./feeds.js";
import { periodQuery } from "./periods.js";
import { costNamespace, podNamespace, seesFleet } from "./rights.js";

const [LIVE_MS, SOON_MS, SLOW_MS] = [3000, 15_000, 60_000];
const PASTED_MANIFEST_HEADER = "X-Gputracker-Pasted-Manifest";

const aboutPods = () => ({ namespace: podNamespace(), search: search() });
const aboutCosts = () => ({ namespace: costNamespace(), search: search(), ...periodQuery() });

export const fleet = (drains = false) =>
  feed(question("/api/v1/fleet", { search: search(), drains }), drains ? SOON_MS : LIVE_MS);

/** A viewer of one namespace may have the totals, but may not search them. @param {string} by */
export const status = (by, words = search()) =>
  feed(
    question("/api/v1/fleet/status", { by, ...(seesFleet() ? { search: words } : { rights_in: podNamespace() }) }),
    LIVE_MS,
  );

/** @param {Query<"/api/v1/fleet/holdings">} [more] */
export const holdings = (more = {}) => feed(question("/api/v1/fleet/holdings", { ...aboutPods(), ...more }), LIVE_MS);

export const waiting = () => feed(question("/api/v1/fleet/pending", aboutPods()), LIVE_MS);

export const reasons = () => feed(question("/api/v1/fleet/reasons", {}), 60 * SLOW_MS);

export const reclaim = () => feed(question("/api/v1/fleet/reclaim", aboutPods()), SLOW_MS);

export const advice = () => feed(question("/api/v1/resources/recommendations", aboutPods()), SLOW_MS);

export const budgets = () =>
  feed(question("/api/v1/budgets", { namespace: costNamespace(), search: search() }), LIVE_MS);

/** @param {Query<"/api/v1/fleet/fit">} query @param {string} packedManifest Empty if the query has the job's size. */
export function fit(query, packedManifest) {
  const more = packedManifest ? { headers: { [PASTED_MANIFEST_HEADER]: packedManifest } } : {};
  return feed(question("/api/v1/fleet/fit", query, more), SOON_MS);
}

/** @param {string} nodeName */
export const nodeCards = (nodeName) => feed(question("/api/v1/fleet/nodes/{node_id}", {}, { nodeName }), LIVE_MS);

/** @param {string} nodeName @param {string} range */
export const readings = (nodeName, range) =>
  feed(
    question("/node/historical-metrics", { host_ip: nodeName, time_range: range, metrics: "gpu,cpu,memory" }),
    SOON_MS,
  );

/** @param {Query<"/api/v1/report">} more */
export const report = (more) => feed(question("/api/v1/report", { ...aboutCosts(), ...more }), SLOW_MS);

export const pastJobs = () => feed(question("/api/v1/jobs", aboutCosts()), SLOW_MS);

export const demand = () => feed(question("/api/v1/demand", { search: search(), ...periodQuery() }), SLOW_MS);

/** The faults that are open or have just ended, which the GPUNodes have before the database does.
 * @param {Query<"/api/v1/faults">} filter */
export const recentFaults = (filter) =>
  feed(question("/api/v1/faults", { ...filter, recorded: true, period: "1h" }), LIVE_MS);

/** @param {Query<"/api/v1/faults">} query */
export const pastFaults = (query) => feed(question("/api/v1/faults", query), SLOW_MS);
