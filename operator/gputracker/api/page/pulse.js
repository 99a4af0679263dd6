// Says at the top of the window when what is shown is no longer current, and notices when the viewer's rights change.

import { Failure, get, question } from "./api.js";
import { byId } from "./dom.js";
import { isAnyStale } from "./feeds.js";
import { podNamespace } from "./rights.js";
import { clock } from "./words.js";

const EVERY_MS = 2000;
// The operator takes three of these seconds to tell that Prometheus is silent.
const LIMIT_SECONDS = 6;

let session = 0;

/** @param {string} [problem] */
export function say(problem = "") {
  const banner = byId("problem");
  banner.hidden = !problem;
  if (banner.textContent !== problem) banner.textContent = problem;
}

export function stopPulse() {
  session += 1;
}

/** Goes on until it is stopped, or until it calls `onNewRights`. @param {() => void} onNewRights */
export async function takePulse(onNewRights) {
  session += 1;
  const thisSession = session;
  /** @type {Map<string, string>} */
  const rightsByNamespace = new Map();
  let heardAt = new Date();
  for (; thisSession === session; await new Promise((wake) => setTimeout(wake, EVERY_MS))) {
    if (document.hidden) continue;
    const namespace = podNamespace();
    const reply = await get(question("/api/v1/fleet/pulse", { namespace }), LIMIT_SECONDS);
    if (thisSession !== session) return;
    if (reply instanceof Failure && !reply.isRefusal) {
      say(`What you see is as of ${clock(heardAt)}. ${reply.message}`);
      continue;
    }
    const rights =
      reply instanceof Failure ? "none" : [reply.nodes, reply.all_pods, reply.costs, reply.namespace_pods].join();
    const isSignedOut = reply instanceof Failure && reply.status === 401;
    if (isSignedOut || (rightsByNamespace.get(namespace) ?? rights) !== rights) return onNewRights();
    rightsByNamespace.set(namespace, rights);
    heardAt = new Date();
    say(reply instanceof Failure ? reply.message : problemIn(reply));
    byId("updated").textContent = `Current at ${clock(heardAt)}`;
  }
}

/** @param {Schemas["TelemetryPulse"]} pulse */
function problemIn({ telemetry_problem: problem }) {
  if (problem) return `Readings and charts may be missing or out of date. ${problem.replace(/\.?$/, ".")}`;
  return isAnyStale() ? "A part of this view is out of date, and is marked so." : "";
}
