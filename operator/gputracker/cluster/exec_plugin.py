"""Runs a kubeconfig's credential plugin.

https://kubernetes.io/docs/reference/access-authn-authz/authentication/#client-go-credential-plugins
"""

import base64
import os
import subprocess
from datetime import datetime
from pathlib import Path

import msgspec

from gputracker.cluster.kubeconfig import Cluster, Exec
from gputracker.resources.base import Json

# Long enough for a person to log in with a browser.
_LONGEST_SECONDS = 300
_EXTENSION = "client.authentication.k8s.io/exec"


class Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _Reply(msgspec.Struct):
    status: Issued


def run_plugin(plugin: Exec, cluster: Cluster) -> Issued:
    """Raises ValueError, with the plugin's last words, unless it gives credentials."""
    about = f"the credential plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise ValueError(f"{about} needs a terminal")
    spec = {"interactive": interactive} | ({"cluster": _described(cluster)} if plugin.provide_cluster_info else {})
    request = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    variables = {one.name: one.value for one in plugin.env or ()} | {"KUBERNETES_EXEC_INFO": request.decode()}
    try:
        done = subprocess.run(
            [plugin.command, *(plugin.args or ())],
            env=os.environ | variables,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            # On a terminal it may show a code, or a link to log in with.
            stderr=None if os.isatty(2) else subprocess.PIPE,
            timeout=_LONGEST_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise ValueError(f"{about} did not answer within {_LONGEST_SECONDS} s") from None
    except OSError as error:
        raise ValueError(f"{about} cannot be run: {error.strerror}. {plugin.install_hint or ''}") from None
    if done.returncode:
        last_words = (done.stderr or b"").decode(errors="replace").strip()[-300:]
        raise ValueError(f"{about} failed with status {done.returncode}. {last_words}")
    try:
        issued = msgspec.json.decode(done.stdout, type=_Reply).status
    except msgspec.DecodeError as error:
        raise ValueError(f"{about} printed no ExecCredential: {error}") from None
    if not (issued.token or (issued.client_certificate_data and issued.client_key_data)):
        raise ValueError(f"{about} gave neither a token nor a certificate with its key")
    return issued


def _described(cluster: Cluster) -> Json:
    file = cluster.certificate_authority
    authority = base64.b64encode(Path(file).read_bytes()).decode() if file else cluster.certificate_authority_data
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": authority,
        "proxy-url": cluster.proxy_url,
        "config": next((one.get("extension") for one in cluster.extensions if one.get("name") == _EXTENSION), None),
    }
    return {name: value for name, value in fields.items() if value}
