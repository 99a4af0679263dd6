// Asks the operator with the viewer's own token, and puts every failure into a sentence.

export const token = {
  get: () => sessionStorage.getItem("token"),
  /** @param {string} text */
  set: (text) => sessionStorage.setItem("token", text.replace(/^\s*bearer\s+/i, "").replace(/[^\x21-\x7e]/g, "")),
  forget: () => sessionStorage.removeItem("token"),
};

export class Failure extends Error {
  /** @param {string} message @param {number} [status] @param {Record<string, unknown>} [details] */
  constructor(message, status, details = {}) {
    super(message.replace(/\.?$/, "."));
    // It is set only if the operator itself has answered.
    this.status = status;
    this.details = details;
  }

  /** True if asking again would not help, as when the right or the node is gone. */
  get isRefusal() {
    return this.status !== undefined && this.status < 500 && this.status !== 429;
  }
}

/**
 * @template {Route} R
 * @param {R} route @param {Query<R>} query
 * @param {{nodeName?: string, headers?: Record<string, string>}} [more]
 * @returns {Question<R>}
 */
export const question = (route, query, more = {}) => ({ route, query, ...more });

/** The address is relative, so that the page also works below a path. @param {AnyQuestion} asked */
export function urlOf({ route, query, nodeName = "" }) {
  const given = Object.entries(query).filter(([, value]) => value);
  const parameters = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  return `${route.slice(1).replace("{node_id}", encodeURIComponent(nodeName))}${parameters && `?${parameters}`}`;
}

/** @param {number} status */
const notFromOperator = (status) =>
  new Failure(`Something between you and the operator answered in its place (HTTP ${status})`);

/** @param {Response} response @param {string} text */
function failureIn(response, text) {
  try {
    /** @type {Schemas["ErrorBody"]} */
    const { error } = JSON.parse(text);
    return new Failure(error.message, response.status, error.details);
  } catch {
    return notFromOperator(response.status);
  }
}

/**
 * Returns the text of a reply of this media type, or why there is none.
 * @param {AnyQuestion} asked @param {string} mediaType @param {number} seconds @param {AbortSignal} [signal]
 */
export async function getText(asked, mediaType, seconds, signal) {
  const headers = { ...asked.headers, ...(token.get() ? { Authorization: `Bearer ${token.get()}` } : {}) };
  const limit = AbortSignal.timeout(1000 * seconds);
  try {
    const response = await fetch(urlOf(asked), { headers, signal: signal ? AbortSignal.any([signal, limit]) : limit });
    const text = await response.text();
    if (!response.ok) return failureIn(response, text);
    return response.headers.get("Content-Type")?.startsWith(mediaType) ? text : notFromOperator(response.status);
  } catch {
    return new Failure(
      limit.aborted ? `The operator did not answer within ${seconds} s` : "The operator cannot be reached",
    );
  }
}

/**
 * @template {Route} R
 * @param {Question<R>} asked @param {number} seconds
 * @returns {Promise<Reply<R> | Failure>}
 */
export async function get(asked, seconds) {
  const text = await getText(asked, "application/json", seconds);
  return text instanceof Failure ? text : JSON.parse(text);
}
