"""Defines the error that a user can fix, and describes failed connections."""

import errno

_CONNECTION_FAULTS: dict[object, str] = {
    errno.ECONNREFUSED: "nothing listens there (connection refused)",
    errno.ECONNRESET: "it closed the connection",
    errno.EHOSTUNREACH: "there is no route to it",
    errno.ENETUNREACH: "there is no route to it",
}


class UserError(Exception):
    """An error whose message names the cause in one line. The command line prints it and exits with status 2."""


def why_unreachable(error: Exception) -> str:
    """Returns a phrase that says why a connection failed.

    aiohttp's own text is not used, because it includes connection objects and a proxy's address with its password.
    """
    cause = getattr(error, "certificate_error", None) or getattr(error, "os_error", error)
    kinds = {kind.__name__ for kind in type(cause).__mro__}
    if isinstance(cause, TimeoutError):
        return "it did not answer in time"
    if "SSLCertVerificationError" in kinds:
        return f"its certificate is not trusted ({getattr(cause, 'verify_message', 'no reason is given')})"
    if "SSLError" in kinds:
        return "the TLS handshake failed; is it really https?"
    if "gaierror" in kinds:
        return "its name cannot be resolved"
    if "ClientHttpProxyError" in kinds:
        return f"the proxy answers HTTP {getattr(cause, 'status', '')}"
    if kinds & {"ServerDisconnectedError", "ClientPayloadError"}:
        return "it closed the connection"
    phrase = _CONNECTION_FAULTS.get(getattr(cause, "errno", None))
    return phrase or getattr(cause, "strerror", None) or "it does not answer as an HTTP server"
