// Each part of a view has a feed of its own, which is asked again and again while the view uses it.

import { get } from "./api.js";
import { element, note, warning } from "./dom.js";
import { clock } from "./words.js";

const LIMIT_SECONDS = 120;
const RETRY_MS = 5000;
// A refresh that takes longer than this, and than twice the last one, is called late.
const LATE_MS = 5000;

const feeds = new Map();
let used = new Set();
let changed = () => {};

class Feed {
  data = null;
  error = null;
  loadedAt = null;
  late = false;
  #text = null;
  #tookMs = 0;
  #dueAt = 0;
  #askedAt = null;
  #stop = new AbortController();

  constructor(route, everyMs) {
    Object.assign(this, { route, everyMs });
  }

  tick() {
    const now = performance.now();
    if (this.#askedAt === null && now >= this.#dueAt) this.#ask(now);
    else if (this.#askedAt !== null && !this.late && now - this.#askedAt > Math.max(LATE_MS, 2 * this.#tookMs)) {
      this.late = true;
      changed();
    }
  }

  stop() {
    this.#stop.abort();
  }

  async #ask(now) {
    this.#askedAt = now;
    const [text, troubled] = [this.#text, this.late || this.error];
    try {
      const reply = await get(this.route, LIMIT_SECONDS, this.#stop.signal);
      // A request that hung is no guide to how long the next one will take.
      if (!this.late || !this.data) this.#tookMs = performance.now() - now;
      [this.#text, this.data, this.error, this.loadedAt] = [reply.text, reply.body, null, new Date()];
    } catch (error) {
      this.error = error;
    }
    [this.#askedAt, this.late] = [null, false];
    this.#dueAt = performance.now() + (this.error ? RETRY_MS : this.everyMs);
    if (!this.#stop.signal.aborted && (troubled || this.error || text !== this.#text)) changed();
  }
}

export function feed(route, everyMs) {
  used.add(route);
  if (!feeds.has(route)) feeds.set(route, new Feed(route, everyMs)).get(route).tick();
  return feeds.get(route);
}

// Stops the feeds that `draw` has not used, so that no answer to an earlier question is ever shown.
export function drawing(draw) {
  used = new Set();
  draw();
  for (const [route, source] of feeds) {
    if (used.has(route)) continue;
    source.stop();
    feeds.delete(route);
  }
}

export function onChange(listener) {
  changed = listener;
  setInterval(() => document.hidden || feeds.forEach((source) => source.tick()), 500);
}

export const outOfDate = () => [...feeds.values()].some((source) => source.data && (source.error || source.late));

// Returns what `draw` makes of the feed's data, or a message that says why there is no data.
export function part(source, draw) {
  if (!source.data) return source.error ? warning(source.error.message) : note(source.late ? "Still waiting for an answer…" : "Loading…");
  const why = source.error?.message ?? (source.late && "A new answer is late.");
  const stale = why && warning(`This is as of ${clock(source.loadedAt)}. ${why}`);
  return element("div", { class: "part" }, stale, element("div", { "data-key": "data", class: stale && "stale" }, draw(source.data)));
}
