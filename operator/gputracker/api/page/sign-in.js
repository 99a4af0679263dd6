// Finds out who the viewer is and what they may see, by a pasted token or through the sign-in proxy.

import { chosen, clearAddress, replace } from "./address.js";
import { Failure, get, question, token } from "./api.js";
import { byId, inputById, redraw } from "./dom.js";
import { say, stopPulse, takePulse } from "./pulse.js";
import { rights } from "./rights.js";
import { isBehindProxy, mayRedirect, signedIn, signOut, toProvider } from "./single-sign-on.js";

const RETRY_MS = 3000;

// A reply to an earlier attempt is ignored.
let attempt = 0;
let hasShownViews = false;

/** Takes every answer off the page, because it may be for other rights than the viewer has now. */
function hideViews() {
  stopPulse();
  byId("views").hidden = true;
  byId("updated").textContent = "";
  redraw();
}

/** @param {string} problem */
function askForToken(problem) {
  say(problem);
  byId("sign-in").hidden = false;
  inputById("own-namespace").value = chosen("namespace");
  // After a mistake in the namespace, the token need not be pasted again.
  inputById("token").required = !token.get();
  byId("token").focus();
}

/** @param {unknown} name @param {boolean} hasSession */
function showUser(name, hasSession) {
  byId("user").hidden = !name;
  byId("user").textContent = name ? `Signed in as ${name}` : "";
  byId("sign-out").hidden = !hasSession && !token.get();
  byId("sign-out").textContent = hasSession ? "Sign out" : "Forget token";
}

/** Behind the sign-in proxy, a pasted token would not reach the operator, so the page never asks for one there.
 * @param {Failure} refusal */
async function explainRefusal(refusal) {
  const thisAttempt = attempt;
  const behindProxy = await isBehindProxy();
  if (thisAttempt !== attempt) return;
  if (behindProxy === null) return retry(refusal.message);
  if (!behindProxy) return askForToken(token.get() !== null || hasShownViews ? refusal.message : "");
  const hasSession = refusal.status !== 401;
  if (!hasSession && mayRedirect()) return toProvider();
  if (hasSession) signedIn();
  showUser(refusal.details.signed_in_as, hasSession);
  // The operator's advice to a caller with no token at all is meant for scripts.
  say(hasSession || refusal.details.id_token ? refusal.message : "You are signed out.");
  byId("single-sign-on").hidden = false;
  byId("to-provider").hidden = hasSession;
  // A mistyped namespace gets 400.
  byId("other-namespace").hidden = !refusal.details.signed_in_as && refusal.status !== 400;
  inputById("named-namespace").value = chosen("namespace");
}

/** @param {string} problem */
function retry(problem) {
  const thisAttempt = attempt;
  say(problem);
  setTimeout(() => thisAttempt === attempt && signIn(), RETRY_MS);
}

export async function signIn() {
  attempt += 1;
  const thisAttempt = attempt;
  hideViews();
  const reply = await get(question("/api/v1/fleet/access", { namespace: chosen("namespace") }), 30);
  if (thisAttempt !== attempt) return;
  if (reply instanceof Failure) {
    showUser(null, false);
    return reply.isRefusal ? explainRefusal(reply) : retry(reply.message);
  }
  showUser(reply.signed_in_as, Boolean(reply.signed_in_as));
  if (reply.signed_in_as) signedIn();
  say();
  Object.assign(rights, reply);
  hasShownViews = true;
  byId("views").hidden = false;
  byId("sign-in").hidden = true;
  byId("single-sign-on").hidden = true;
  redraw();
  takePulse(signIn);
}

/** @param {string} text */
function useToken(text) {
  token.set(text);
  if (token.get()) return signIn();
  hideViews();
  askForToken("That is not a token. `kubectl create token NAME` prints one, as a single long word.");
}

/** A link may carry a token, which is taken out of the address at once. Returns whether it did. */
export function takeLinkedToken() {
  const linked = chosen("token");
  if (!linked) return false;
  replace({ token: "" });
  useToken(linked);
  return true;
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  replace({ namespace: inputById("own-namespace").value.trim().toLowerCase() });
  useToken(inputById("token").value || (token.get() ?? ""));
  inputById("token").value = "";
});
byId("other-namespace").addEventListener("submit", (event) => {
  event.preventDefault();
  replace({ namespace: inputById("named-namespace").value.trim().toLowerCase() });
  signIn();
});
byId("to-provider").addEventListener("click", toProvider);
byId("sign-out").addEventListener("click", async () => {
  const hadToken = Boolean(token.get());
  token.forget();
  // The next person at this tab must not inherit the namespace or the search.
  clearAddress();
  if (hadToken && !(await isBehindProxy())) location.reload();
  else signOut();
});
