// Says at the top of the window, wherever one has scrolled, when what is shown is no longer current.

import { get, path } from "./api.js";
import { byId } from "./dom.js";
import { outOfDate } from "./feeds.js";
import { clock } from "./words.js";

const EVERY_MS = 2000;
// The operator takes three of these seconds to tell that Prometheus is silent.
const LIMIT_SECONDS = 6;

let session = 0;

export function say(problem) {
  const banner = byId("problem");
  banner.hidden = !problem;
  if (banner.textContent !== (problem || "")) banner.textContent = problem || "";
}

export function stopPulse() {
  session += 1;
}

export async function takePulse(namespace, onRefusal) {
  const thisSession = (session += 1);
  let heardAt = new Date();
  while (thisSession === session) {
    const reply = document.hidden ? null : await get(path("api/v1/fleet/pulse", { namespace: namespace() }), LIMIT_SECONDS).catch((error) => error);
    if (thisSession !== session) return;
    if (reply?.status === 401) return onRefusal(reply);
    if (reply) {
      if (reply.body) heardAt = new Date();
      say(reply.body ? problemIn(reply.body) : `What you see is as of ${clock(heardAt)}. ${reply.message}`);
      document.querySelector("main").classList.toggle("stale", !reply.body);
      byId("updated").textContent = `Current at ${clock(heardAt)}`;
    }
    await new Promise((wake) => setTimeout(wake, EVERY_MS));
  }
}

function problemIn({ telemetry_problem: problem }) {
  if (problem) return `Readings, charts and history may be missing or out of date. ${problem.replace(/\.?$/, ".")}`;
  return outOfDate() && "A part of this view is out of date, and is marked so.";
}
