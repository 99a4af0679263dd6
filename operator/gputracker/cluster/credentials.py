"""Where the API server is and who we are to it, from a kubeconfig or the service account."""

import base64
import math
import re
import ssl
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from gputracker.cluster.exec_plugin import Issued, run_plugin
from gputracker.cluster.kubeconfig import Chosen, Cluster, User, choose
from gputracker.cluster.proxies import is_loopback, proxy_for
from gputracker.ledger.errors import UserError

Headers = list[tuple[str, str]]


@dataclass(frozen=True)
class Credentials:
    server: str
    namespace: str
    in_cluster: bool
    tls: ssl.SSLContext
    # Without our client certificate, which the API server would prefer to a caller's token.
    anonymous_tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    # The header's value. It may block, as it reads a token that may have been rotated.
    authorization: Callable[[], str | None]
    impersonation: Headers
    # The Unix time from which they must be loaded again.
    expires_at: float
    # From the same context, whichever is current by then.
    reload: Callable[[], "Credentials"]


def load_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    chosen = choose(kubeconfig, context)
    try:
        return _credentials(chosen, partial(load_credentials, kubeconfig, chosen.context))
    except (OSError, ValueError) as error:
        raise UserError(f"no cluster: cannot use {chosen.cluster.server}: {error}") from None


def _credentials(chosen: Chosen, reload: Callable[[], Credentials]) -> Credentials:
    cluster, user = chosen.cluster, chosen.user
    certificate = _content(user.client_certificate, user.client_certificate_data)
    secure = certificate or cluster.certificate_authority or cluster.certificate_authority_data
    scheme = "https" if secure or cluster.insecure_skip_tls_verify else "http"
    server = URL(cluster.server.strip() if "://" in cluster.server else f"{scheme}://{cluster.server.strip()}")
    proxy = proxy_for(server, cluster.proxy_url)
    if server.scheme != "https" and not is_loopback(server):
        # No secret crosses a network in clear text.
        user, certificate = User(as_user=user.as_user, as_groups=user.as_groups), ""
    issued = Issued(user.token, certificate, certificate and _content(user.client_key, user.client_key_data))
    if user.exec and not (user.token or user.token_file or user.username or certificate):
        issued = run_plugin(user.exec, cluster)
    tls = _tls(cluster)
    if issued.client_certificate_data:
        _present(tls, issued)
    authorization = _authorization(user, issued.token)
    authorization()  # What cannot be read is reported now, and not at the first request.
    return Credentials(
        server=str(server).rstrip("/"),
        namespace=chosen.namespace,
        in_cluster=chosen.context is None,
        tls=tls,
        anonymous_tls=_tls(cluster),
        server_name=(cluster.tls_server_name or None) if server.scheme == "https" else None,
        proxy=proxy,
        authorization=authorization,
        impersonation=_impersonation(user),
        expires_at=issued.expiration_timestamp.timestamp() if issued.expiration_timestamp else math.inf,
        reload=reload,
    )


def _authorization(user: User, token: str) -> Callable[[], str | None]:
    if user.token_file and (not token or Path(user.token_file).exists()):
        return lambda: _bearer(Path(user.token_file).read_text(encoding="utf-8-sig"), user.token_file)
    if token:
        return lambda: _bearer(token, "the token")
    if user.username:
        return lambda: f"Basic {base64.b64encode(f'{user.username}:{user.password}'.encode()).decode()}"
    return _from_auth_provider(user) if user.auth_provider else lambda: None


def _bearer(token: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise ValueError(f"{source} is empty, or has more than one word of plain text")
    return f"Bearer {token.strip()}"


def _from_auth_provider(user: User) -> Callable[[], str]:
    """The `kubernetes` package knows how to renew these tokens."""
    from kubernetes.client import Configuration
    from kubernetes.config import load_kube_config_from_dict

    name, found = (user.auth_provider or {}).get("name"), Configuration()
    alone = {
        "clusters": [{"name": "one", "cluster": {}}],
        "users": [{"name": "one", "user": {"auth-provider": user.auth_provider}}],
        "contexts": [{"name": "one", "context": {"cluster": "one", "user": "one"}}],
    }

    def current() -> str:
        try:
            if not found.api_key:
                load_kube_config_from_dict(alone, "one", found, persist_config=False)
            return str(found.auth_settings()["BearerToken"]["value"])
        except Exception:  # Whatever the libraries behind it raise.
            raise ValueError(
                f"the auth-provider {name} gives no token; log in with kubectl, or use an exec plugin"
            ) from None

    return current


def _impersonation(user: User) -> Headers:
    headers = [
        ("Impersonate-User", user.as_user),
        ("Impersonate-Uid", user.as_uid),
        *(("Impersonate-Group", group) for group in user.as_groups),
        *(
            (f"Impersonate-Extra-{quote(key, safe='')}", one)
            for key, many in user.as_user_extra.items()
            for one in many
        ),
    ]
    if not all(value.isprintable() for _, value in headers):
        raise ValueError("`as`, or a field beside it, has a line break")
    return [header for header in headers if header[1]]


def _tls(cluster: Cluster) -> ssl.SSLContext:
    authority = _content(cluster.certificate_authority, cluster.certificate_authority_data)
    context = ssl.create_default_context(cadata=authority or None)
    # Python 3.13 turned this on, and the certificates of older clusters do not pass it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cluster.insecure_skip_tls_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _present(tls: ssl.SSLContext, issued: Issued) -> None:
    """The ssl module takes a client's certificate from a file alone."""
    with tempfile.NamedTemporaryFile("w") as file:
        print(issued.client_certificate_data, issued.client_key_data, sep="\n", file=file, flush=True)
        try:
            tls.load_cert_chain(file.name)
        except ssl.SSLError:
            raise ValueError("the client certificate has no key, or they do not belong together") from None


def _content(file: str, encoded: str) -> str:
    """PEM is ASCII; what a comment beside it has of other characters is dropped."""
    content = base64.b64decode(encoded) if encoded else Path(file).read_bytes() if file else b""
    return content.decode("ascii", errors="ignore")
