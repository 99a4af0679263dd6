"""A real etcd and API server on loopback, with the scheduler and the controllers on request."""

import base64
import json
import re
import secrets
import time
import uuid
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Self

from gputracker.resources.base import timestamp
from hack.api_server_certificate import write_certificate
from hack.cluster import Cluster, Json
from hack.processes import Process, free_port, plain_http_client, wait_for
from hack.tools import KUBERNETES_VERSION, tool

# The node lifecycle controller is left out, because it would mark every node unreachable.
_CONTROLLERS = "garbagecollector,deployment,replicaset,resourcequota,disruption"
_CONTROLLERS_FOR_KUBELETS = (
    "serviceaccount,root-ca-cert-publisher,daemonset,statefulset,job,nodelifecycle,persistentvolume-binder"
)
# One test needs admission policies, which are off by default in Kubernetes 1.29.
_POLICIES_AS_BETA = (
    "--feature-gates=ValidatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
# The etcd keys of objects that the API server itself creates, some of them after it has become ready.
_SYSTEM_KEYS = re.compile(r"/kube-system/|/default/kubernetes$|^/registry/(apiregistration|ranges|servicecidrs)")
# etcd's default limit for one transaction.
_MOST_OPERATIONS = 128


class ControlPlane:
    def __init__(
        self,
        directory: Path,
        *api_flags: str,
        api_environment: dict[str, str] | None = None,
        kubelets: bool = False,
        version: str = KUBERNETES_VERSION,
    ) -> None:
        """With `kubelets`, real nodes will join: pods then get their tokens, and nodes their taints."""
        self.directory, self._api_flags, self._api_environment = directory, api_flags, api_environment
        self._kubelets, self._version = kubelets, version
        self.token = secrets.token_hex(16)
        self.url, self.etcd_url = f"https://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        # The certificate's key signs service accounts' tokens too.
        self.ca_file, self.key_file = directory / "apiserver.crt", directory / "apiserver.key"
        self.processes: dict[str, Process] = {}
        self._etcd = plain_http_client(self.etcd_url, timeout=120)

    def __enter__(self) -> Self:
        self.directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        write_certificate(self.ca_file, self.key_file)
        self.cluster = Cluster(self.url, self.token, self.ca_file)
        peers = f"http://127.0.0.1:{free_port()}"
        try:
            self._start(
                "etcd",
                f"--data-dir={self.directory / 'etcd'}",
                f"--listen-client-urls={self.etcd_url}",
                f"--advertise-client-urls={self.etcd_url}",
                f"--listen-peer-urls={peers}",
                f"--initial-advertise-peer-urls={peers}",
                f"--initial-cluster=default={peers}",
                "--unsafe-no-fsync",
                f"--quota-backend-bytes={16 * 2**30}",
            )
            self.start_api_server()
        except BaseException:
            self.__exit__()
            raise
        self.kubeconfig = self.write_kubeconfig("kubeconfig", {"token": self.token})
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self.processes)):
            self.stop(name)

    def upgrade(self, version: str) -> None:
        self.stop("kube-apiserver")
        self._version, self._api_flags = version, ()
        self.start_api_server()

    def start_api_server(self, seconds: float = 90) -> None:
        self._start(
            "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            f"--tls-cert-file={self.ca_file}",
            f"--tls-private-key-file={self.key_file}",
            f"--secure-port={self.url.rpartition(':')[2]}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=Node,RBAC",
            f"--service-account-key-file={self.key_file}",
            f"--service-account-signing-key-file={self.key_file}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            # No node has such an address, so the server never dials one that exists only in a guest or a test.
            "--kubelet-preferred-address-types=ExternalDNS",
            *([] if self._kubelets else ["--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"]),
            *(_POLICIES_AS_BETA if self._version.startswith("1.29") else ()),
            *self._api_flags,
            environment=self._api_environment,
        )
        wait_for(lambda: self.cluster.http.get("/readyz").is_success, "the API server", seconds, pause=0.1)
        wait_for(lambda: self.cluster.http.get("/api/v1/namespaces/default").is_success, "the default namespace")

    def start_scheduler(self, *flags: str) -> None:
        self._start("kube-scheduler", *self._component_flags(), *flags)

    def start_controllers(self, *more: str) -> None:
        controllers = f"{_CONTROLLERS},{_CONTROLLERS_FOR_KUBELETS}" if self._kubelets else _CONTROLLERS
        flags = (f"--controllers={','.join((controllers, *more))}", f"--root-ca-file={self.ca_file}")
        self._start("kube-controller-manager", *self._component_flags(), *flags)

    def stop(self, name: str) -> None:
        self.processes.pop(name).stop()

    def compact(self) -> None:
        """Makes etcd forget every earlier version."""
        revision = self._call_etcd("range", key=_base64("/"))["header"]["revision"]
        self._etcd.post("/v3/kv/compaction", json={"revision": revision, "physical": True})

    def erase(self, *prefixes: str) -> None:
        """Deletes every object under these keys directly in etcd, which is faster than through the API server."""
        for prefix in prefixes:
            self._call_etcd("deleterange", **_key_range(prefix))

    def stored_keys(self) -> set[str]:
        """Returns the etcd key of every object, except those that the API server itself maintains."""
        entries = self._call_etcd("range", **_key_range("/registry/"), keys_only=True)["kvs"]
        keys = (base64.b64decode(entry["key"]).decode() for entry in entries)
        return {key for key in keys if not _SYSTEM_KEYS.search(key)}

    def erase_all_but(self, kept_keys: Collection[str]) -> None:
        """Deletes every other object directly in etcd, whatever its kind or its finalizers. Watches see it go."""
        # A running controller may create an object before it learns that the owner has gone.
        while keys := sorted(self.stored_keys().difference(kept_keys)):
            self._transact([{"request_delete_range": {"key": _base64(key)}} for key in keys])

    def store_nodes(self, nodes: Iterable[Json], created: float | None = None) -> None:
        """Writes Nodes directly into etcd, for a fleet that would take long to create through the API server."""
        self._store("minions", nodes, created or time.time())

    def store_old_namespaces(self, names: Iterable[str], created: float) -> None:
        """Writes Namespaces directly into etcd, because the API server would date them now."""
        active = {"kind": "Namespace", "spec": {"finalizers": ["kubernetes"]}, "status": {"phase": "Active"}}
        self._store("namespaces", (active | {"metadata": {"name": name}} for name in names), created)

    def _store(self, folder: str, bodies: Iterable[Json], created: float) -> None:
        puts = []
        for body in bodies:
            identity = {"uid": str(uuid.uuid4()), "creationTimestamp": timestamp(created)}
            stored = json.dumps(body | {"apiVersion": "v1", "metadata": body["metadata"] | identity})
            key = f"/registry/{folder}/{body['metadata']['name']}"
            puts.append({"request_put": {"key": _base64(key), "value": _base64(stored)}})
        self._transact(puts)

    def reset_processes(self) -> None:
        """Leaves etcd and the API server running, and nothing else."""
        for name in self.processes.keys() - {"etcd", "kube-apiserver"}:
            self.stop(name)
        if "kube-apiserver" not in self.processes:
            self.start_api_server()

    def write_kubeconfig(
        self, name: str, user: dict[str, object], server: str | None = None, context: str = "local", namespace: str = ""
    ) -> Path:
        cluster = {"server": server} if server else {"server": self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": context, "cluster": cluster}],
            "users": [{"name": context, "user": user}],
            "contexts": [{"name": context, "context": {"cluster": context, "user": context, "namespace": namespace}}],
            "current-context": context,
        }
        path = self.directory / name
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def _transact(self, operations: list[Json]) -> None:
        for first in range(0, len(operations), _MOST_OPERATIONS):
            self._call_etcd("txn", success=operations[first : first + _MOST_OPERATIONS])

    def _call_etcd(self, method: str, **request: object) -> Json:
        return dict(self._etcd.post(f"/v3/kv/{method}", json=request).raise_for_status().json())

    def _component_flags(self) -> list[str]:
        rate = ["--kube-api-qps=500", "--kube-api-burst=500"]
        return [f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false", *rate]

    def _start(self, program: str, *flags: str, environment: dict[str, str] | None = None) -> None:
        self.processes[program] = Process(
            [tool(program, self._version), *flags], self.directory / f"{program}.log", environment
        )


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _key_range(prefix: str) -> dict[str, str]:
    return {"key": _base64(prefix), "range_end": _base64(f"{prefix}\x7f")}
