"""Picks the cluster and the user that kubectl would.

The `kubernetes` package has rules of its own, and with several files it picks another cluster.
https://github.com/kubernetes/client-go/tree/master/tools/clientcmd
"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from gputracker.cluster.decode.mistakes import describe_error
from gputracker.ledger.errors import UserError

_DEFAULT_FILE = "~/.kube/config"
_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# The fields that name a file. A relative path starts from the folder of the kubeconfig that has the field.
_FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_SECTIONS = ("cluster", "user", "context")


class Cluster(msgspec.Struct, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] = []


class _ExecVariable(msgspec.Struct):
    name: str
    value: str = ""


class Exec(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_ExecVariable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: str | None = None


class User(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: dict[str, Any] | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


@dataclass(frozen=True)
class ChosenContext:
    cluster: Cluster
    user: User
    namespace: str
    # None if the pod's service account is used instead of a kubeconfig.
    context: str | None


def choose(kubeconfig: str | None, context: str | None) -> ChosenContext:
    with _reading(kubeconfig) as files:
        current, entries = _merge_files(files)
        if name := context or current:
            return _choose_context(name, entries)
        if _in_pod():
            return _service_account()
        raise ValueError("it has no current-context; pass --context" if files else "there is no such file")


def context_names(kubeconfig: str | None) -> list[str]:
    """Returns the names of the contexts, with the current context first."""
    with _reading(kubeconfig) as files:
        current, entries = _merge_files(files)
        if not (names := [name for section, name in entries if section == "context"]):
            raise ValueError("it has no contexts" if files else "there is no such file")
        return sorted(names, key=lambda name: (name != current, name))


@contextlib.contextmanager
def _reading(kubeconfig: str | None) -> Iterator[list[Path]]:
    listed = kubeconfig or os.environ.get("KUBECONFIG") or _DEFAULT_FILE
    # Without a home folder, this leaves `~` as it is where pathlib would raise.
    paths = [Path(os.path.expanduser(name)) for name in listed.split(os.pathsep) if name]  # noqa: PTH111
    try:
        yield [path for path in paths if kubeconfig or os.path.exists(path)]  # noqa: PTH110
    except (OSError, ValueError, yaml.YAMLError) as error:
        why = error.strerror if isinstance(error, OSError) else describe_error(error)
        raise UserError(f"no cluster: cannot use kubeconfig {listed}: {why}") from None


def _merge_files(files: list[Path]) -> tuple[str, dict[tuple[str, str], dict[str, Any]]]:
    """The first file that sets the current context, or that has an entry of some name, wins."""
    current, entries = "", dict[tuple[str, str], dict[str, Any]]()
    for path in files:
        with path.open("rb") as file:
            document = msgspec.convert(next(yaml.load_all(file, yaml.CSafeLoader), None) or {}, dict[str, Any])
        current = current or str(document.get("current-context") or "")
        in_file = {}
        for section in _SECTIONS:
            for entry in msgspec.convert(document.get(f"{section}s") or [], list[dict[str, Any]]):
                if (key := (section, str(entry.get("name")))) in in_file:
                    raise ValueError(f"{path} has two of the {section} {key[1]}")
                content = msgspec.convert(entry.get(section) or {}, dict[str, Any])
                in_file[key] = _resolve_paths(content, path.absolute().parent)
        entries = in_file | entries
    return current, entries


def _resolve_paths(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    entry = {name: value for name, value in entry.items() if value is not None}
    entry |= {name: str(folder / str(entry[name])) for name in _FILES if entry.get(name)}
    # A command without a folder is looked for on the PATH.
    if isinstance(plugin := entry.get("exec"), dict) and os.sep in str(plugin.get("command")):
        entry["exec"] = plugin | {"command": str(folder / str(plugin["command"]))}
    return entry


def _choose_context(name: str, entries: dict[tuple[str, str], dict[str, Any]]) -> ChosenContext:
    def entry(section: str, named: str) -> dict[str, Any]:
        if (section, named) not in entries:
            raise ValueError(f"it has no {section} named '{named}'")
        return entries[section, named]

    context = msgspec.convert(entry("context", name), _Context)
    cluster = msgspec.convert(entry("cluster", context.cluster), Cluster)
    if not cluster.server:
        raise ValueError(f"the cluster '{context.cluster}' has no server")
    # Like kubectl, continue anonymously if the user is missing. That is enough behind `kubectl proxy`.
    user = msgspec.convert(entries.get(("user", context.user), {}), User)
    return ChosenContext(cluster, user, context.namespace or (_pod_namespace() if _in_pod() else "default"), name)


def _in_pod() -> bool:
    named = all(os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    return named and (_SERVICE_ACCOUNT / "token").is_file()


def _service_account() -> ChosenContext:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server, certificate_authority=str(_SERVICE_ACCOUNT / "ca.crt"))
    return ChosenContext(cluster, User(token_file=str(_SERVICE_ACCOUNT / "token")), _pod_namespace(), None)


def _pod_namespace() -> str:
    file = _SERVICE_ACCOUNT / "namespace"
    return os.environ.get("POD_NAMESPACE") or (file.exists() and file.read_text().strip()) or "default"
