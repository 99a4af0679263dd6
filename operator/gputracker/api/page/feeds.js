// Each part of a view has a feed of its own, which is asked again and again while the view uses it.

import { Failure, getText, urlOf } from "./api.js";
import { note, warning } from "./blocks.js";
import { element, redraw } from "./dom.js";
import { clock } from "./words.js";

const LIMIT_SECONDS = 120;
const RETRY_MS = 5000;
// A refresh that takes longer than this, and than twice the last one, is called late.
const LATE_MS = 5000;

/** @type {Map<string, Feed<any>>} */
const feeds = new Map();
/** @type {Set<string>} */
let used = new Set();

/** @template {Route} R */
export class Feed {
  /** @type {Reply<R> | null} */
  data = null;
  /** @type {Failure | null} */
  error = null;
  loadedAt = new Date();
  late = false;
  #text = "";
  #tookMs = 0;
  #dueAt = 0;
  /** @type {number | null} */
  #askedAt = null;
  #stop = new AbortController();

  /** @param {Question<R>} question @param {number} everyMs */
  constructor(question, everyMs) {
    this.question = question;
    this.everyMs = everyMs;
  }

  /** Why the data may be out of date, if it may. */
  get staleness() {
    return this.data ? (this.error?.message ?? (this.late ? "A new answer is late." : null)) : null;
  }

  tick() {
    const now = performance.now();
    if (this.#askedAt === null && now >= this.#dueAt) this.#ask(now);
    else if (this.#askedAt !== null && !this.late && now - this.#askedAt > Math.max(LATE_MS, 2 * this.#tookMs)) {
      this.late = true;
      redraw();
    }
  }

  askAgain() {
    this.#dueAt = 0;
  }

  stop() {
    this.#stop.abort();
  }

  /** @param {number} now */
  async #ask(now) {
    this.#askedAt = now;
    const reply = await getText(this.question, "application/json", LIMIT_SECONDS, this.#stop.signal);
    const isChange = reply !== this.#text || this.late || this.error;
    if (reply instanceof Failure) {
      this.error = reply;
      // Old data is kept through an outage, but not once the right to it, or the thing itself, is gone.
      if (reply.isRefusal) this.data = null;
    } else {
      // A request that hung is no guide to how long the next one will take.
      if (!this.late || !this.data) this.#tookMs = performance.now() - now;
      this.#text = reply;
      this.data = JSON.parse(reply);
      this.error = null;
      this.loadedAt = new Date();
    }
    this.#askedAt = null;
    this.late = false;
    this.#dueAt = performance.now() + (this.error ? RETRY_MS : this.everyMs);
    if (isChange && !this.#stop.signal.aborted) redraw();
  }
}

/**
 * @template {Route} R
 * @param {Question<R>} question @param {number} everyMs
 * @returns {Feed<R>}
 */
export function feed(question, everyMs) {
  const key = JSON.stringify([urlOf(question), question.headers]);
  const source = feeds.get(key) ?? new Feed(question, everyMs);
  used.add(key);
  if (!feeds.has(key)) source.tick();
  feeds.set(key, source);
  return source;
}

/** Stops the feeds that `draw` has not used, so that no answer to an earlier question is ever shown.
 * @param {() => void} draw */
export function drawing(draw) {
  used = new Set();
  draw();
  for (const [key, source] of feeds) {
    if (used.has(key)) continue;
    source.stop();
    feeds.delete(key);
  }
}

setInterval(() => {
  for (const source of document.hidden ? [] : feeds.values()) source.tick();
}, 500);

export const isAnyStale = () => [...feeds.values()].some((source) => source.staleness);

export const isAnyLoading = () => [...feeds.values()].some((source) => !source.data && !source.error);

/**
 * Returns a warning if some figures of a part come from a second feed, and that feed fails.
 * @param {Feed<any>} source @param {string} subject Such as "The waiting jobs".
 */
export function warningAbout(source, subject) {
  if (source.staleness) return warning(`${subject} are as of ${clock(source.loadedAt)}. ${source.staleness}`);
  return source.error && warning(`${subject} are unknown. ${source.error.message}`);
}

/**
 * Returns what `draw` makes of the feed's data, or a message that says why there is no data.
 * @template {Route} R
 * @param {Feed<R>} source @param {(data: Reply<R>, question: Question<R>) => Child} draw
 */
export function part(source, draw) {
  if (!source.data && source.error) return warning(source.error.message);
  if (!source.data) return note(source.late ? "Still waiting for an answer…" : "Loading…");
  const stale = source.staleness && warning(`This is as of ${clock(source.loadedAt)}. ${source.staleness}`);
  const drawn = element("div", { "data-key": "data" }, draw(source.data, source.question));
  return element("div", { class: stale ? "part stale" : "part" }, stale, drawn);
}
