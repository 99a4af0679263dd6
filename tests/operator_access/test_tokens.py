"""What the operator's port believes, and what it is sent."""

import base64
import json
import ssl
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from gputracker.cli.running import api_listeners
from gputracker.tls import serving_context
from hack.installed import NAMESPACE
from hack.processes import free_port
from tests.operator_access.conftest import SECRETS
from tests.operator_access.test_commands import MANIFEST
from tests.test_tls import new_pair, write

PROXY = f"/api/v1/namespaces/{NAMESPACE}/services/https:gputracker-read-api:https/proxy"
READS = ("fleet", "fleet/status", "fleet/holdings", "fleet/pending", "fleet/access", "report", "jobs", "faults")


def statuses(api, **parameters):
    return {api.get(f"/api/v1/{route}", params=parameters).status_code for route in READS}


def test_a_token_that_a_pod_gets_for_itself_shows_nothing(lab):
    lab.plane.cluster.create(
        {
            "kind": "Pod",
            "metadata": {"name": "curious", "namespace": "research"},
            "spec": {"serviceAccountName": "default", "containers": [{"name": "main", "image": "x"}]},
        }
    )
    token = lab.audience_token(
        "default", "research", boundObjectRef={"apiVersion": "v1", "kind": "Pod", "name": "curious"}
    )
    with lab.direct(x_gputracker_token=token) as api:
        assert statuses(api) | statuses(api, namespace="research") == {403}


def test_an_editors_token_shows_their_namespace_and_no_other(lab):
    with lab.direct(x_gputracker_token=lab.audience_token("default", "research")) as api:
        assert api.get("/api/v1/fleet/access").json() == {
            "nodes": False,
            "all_pods": False,
            "namespaces": ["research"],
            "costs": False,
            "report_labels": ["team"],
        }
        for route in ("fleet/holdings", "fleet/pending", "report", "jobs", "resources/recommendations", "fleet/fit"):
            assert api.get(f"/api/v1/{route}", params={"namespace": "rivals", "gpus": 1}).status_code == 403
        both = json.dumps({"terms": [["namespace", ["research", "rivals"]]]})
        for route in ("fleet/holdings", "fleet/pending", "report", "jobs"):
            reply = api.get(f"/api/v1/{route}", params={"terms": both})
            assert (reply.status_code, [secret for secret in SECRETS[:3] if secret in reply.text]) == (200, [])
        assert api.get("/api/v1/fleet/status", params={"terms": both}).status_code == 403
        costly = json.dumps({"terms": [["model", list(map(str, range(41)))]]})
        assert api.get("/api/v1/fleet/status", params={"terms": costly}).status_code == 400


def test_no_other_token_and_no_header_is_believed(lab):
    ordinary = lab.plane.cluster.token_of("gputracker-fleet-viewer", NAMESPACE)
    foreign = lab.audience_token("gputracker-fleet-viewer", NAMESPACE, audiences=["vault"])
    forged = {"x_remote_user": "admin", "x_forwarded_user": "admin", "impersonate_user": "admin"}
    for headers in (
        {},
        forged,
        *({"x_gputracker_token": token} for token in (ordinary, foreign, lab.plane.token, "x y")),
    ):
        with lab.direct(**headers) as api:
            assert statuses(api) == {401}


def test_only_reads_pass_and_only_with_tls(lab):
    cordon = {"status": "cordoned"}
    with lab.direct(authorization=f"Bearer {lab.plane.token}") as api:
        assert api.get("/api/v1/fleet").status_code == 200
        assert {
            api.request(method, "/api/v1/resources/nodes/hidden-node-1", json=cordon).status_code
            for method in ("POST", "PUT", "PATCH", "DELETE")
        } == {405}
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://127.0.0.1:{lab.port}/healthz", trust_env=False)
    http, as_kim = lab.plane.cluster.http, {"Impersonate-User": "kim"}
    assert [http.request(method, f"{PROXY}/healthz", headers=as_kim).status_code for method in ("GET", "POST")] == [
        200,
        403,
    ]


def test_neither_a_tenant_nor_a_readers_token_can_redirect_or_renew_anything(lab):
    def allowed(user, verb, group, resource, **more):
        attributes = {"verb": verb, "group": group, "resource": resource, **more}
        review = {"spec": {"user": user, "groups": ["system:authenticated"], "resourceAttributes": attributes}}
        return lab.plane.cluster.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
            "allowed"
        ]

    roles, viewer = ("rbac.authorization.k8s.io", "clusterroles"), "gputracker-fleet-viewer"
    assert [allowed("kim", verb, *roles, name="gputracker-discovery") for verb in ("get", "patch")] == [True, False]
    for user in ("kim", f"system:serviceaccount:{NAMESPACE}:{viewer}", f"system:serviceaccount:{NAMESPACE}:gputracker"):
        assert not allowed(user, "create", "", "serviceaccounts", subresource="token", namespace=NAMESPACE, name=viewer)
    assert not allowed(f"system:serviceaccount:{NAMESPACE}:{viewer}", "list", "", "pods")


@pytest.mark.parametrize("through_proxy", [True, False])
def test_a_broken_operator_gets_nothing_that_works_elsewhere(lab, cli, through_proxy):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append({name.lower(): value for name, value in self.headers.items()})
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Collector)
    if through_proxy:
        server.socket = serving_context().wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    flags = [] if through_proxy else [f"--operator-url=http://127.0.0.1:{server.server_port}"]
    with lab.rerouted(server.server_port):
        done = cli("fit", "-", *flags, stdin=MANIFEST, KUBECONFIG=lab.plane.kubeconfig)
    server.shutdown()
    assert "does not answer as version" in done.err
    assert (lab.plane.token in str(received), [headers for headers in received if "authorization" in headers]) == (
        False,
        [],
    )
    manifest = zlib.decompress(base64.b64decode(received[-1]["x-gputracker-manifest"]))
    assert (b"nvidia.com/gpu" in manifest, b"not-for-the-operator" in manifest) == (True, False)
    stolen = {"Authorization": f"Bearer {received[-1]['x-gputracker-token']}"}
    assert lab.plane.cluster.http.get("/api", headers=stolen).status_code == 401


@pytest.mark.parametrize(
    "manifest",
    [
        "%%%",
        base64.b64encode(zlib.compress(b" " * 2**22)).decode(),
        base64.b64encode(zlib.compress(b"[" * 10**5)).decode(),
    ],
    ids=["text", "large", "deep"],
)
def test_a_bad_manifest_is_refused(lab, manifest):
    with lab.direct(
        x_gputracker_token=lab.audience_token("default", "research"), x_gputracker_manifest=manifest
    ) as api:
        reply = api.get("/api/v1/fleet/fit", params={"namespace": "research"})
    assert (reply.status_code, "cannot be read" in reply.text) == (400, True)


def test_the_whole_api_has_tls_off_loopback_and_anonymous_reads_stay_on_its_port():
    def listeners(host, **more):
        flags = {"insecure": False, "anonymous_read": True} | more
        return [
            (each.port, bool(each.tls), each.anonymous_read)
            for each in api_listeners((host, 1), ("::", 2), None, None, **flags)
        ]

    assert listeners("0.0.0.0") == listeners("::") == [(2, True, False), (1, True, True)]
    assert (
        listeners("127.0.0.1")
        == listeners("::1")
        == listeners("::", insecure=True)
        == [(2, True, False), (1, False, True)]
    )


def test_the_port_presents_a_renewed_certificate_without_a_restart(start, tmp_path):
    port, (first, second) = free_port(), (new_pair(), new_pair())
    certificate, key = write(tmp_path, *first)
    start(f"--read-api-port={port}", f"--api-tls-cert={certificate}", f"--api-tls-key={key}")
    assert ssl.get_server_certificate(("127.0.0.1", port)) == first[0]
    write(tmp_path, *second)
    assert ssl.get_server_certificate(("127.0.0.1", port)) == second[0]
