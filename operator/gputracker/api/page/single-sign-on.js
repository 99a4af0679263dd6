// Sends the viewer to the sign-in proxy, where there is one in front of the operator.

// All tabs share this mark. Without it, another tab would sign in again at once, through the provider's own session.
const SIGNED_OUT = "signed-out";
// This tab has gone to the provider. If that did not help, going again would never end.
const REDIRECTED = "redirected";

// Only the proxy has this path. The result is null if nobody has answered.
export async function isBehindProxy() {
  const response = await fetch("oauth2/ping", { cache: "no-store", signal: AbortSignal.timeout(5000) }).catch(
    () => null,
  );
  if (!response || response.status >= 500 || response.status === 429) return null;
  return response.ok;
}

export const mayRedirect = () => !localStorage.getItem(SIGNED_OUT) && !sessionStorage.getItem(REDIRECTED);

export const signedIn = () => sessionStorage.removeItem(REDIRECTED);

export function toProvider() {
  localStorage.removeItem(SIGNED_OUT);
  sessionStorage.setItem(REDIRECTED, "true");
  location.assign(`oauth2/start?${new URLSearchParams({ rd: location.pathname + location.hash })}`);
}

export function signOut() {
  localStorage.setItem(SIGNED_OUT, "true");
  location.assign("oauth2/sign_out");
}
