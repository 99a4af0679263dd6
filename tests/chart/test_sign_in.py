"""The objects for single sign-on, and the chart's refusals."""

import json
import re
import shutil

import pytest
import yaml

from gputracker.api.page_files import page_files
from tests.chart.installing import CHART, SPACE, admit
from tests.chart.rendering import rendered, template

SIGN_IN = (
    "signIn.enabled=true,signIn.host=gpus.example.com,signIn.issuerUrl=https://login.example.com,"
    "signIn.clientId=gpus,signIn.secret=sign-in"
)


def test_an_upgrade_that_reuses_older_values_turns_sign_in_on(cluster, helm, tmp_path):
    # This chart has none of the defaults, as after `helm upgrade --reuse-values` from an earlier release.
    chart = shutil.copytree(CHART, tmp_path / "chart")
    values = yaml.safe_load((chart / "values.yaml").read_text())
    older = {key: value for key, value in values.items() if key not in ("signIn", "ingress", "httpRoute")}
    (chart / "values.yaml").write_text(json.dumps(older))
    helm("install", chart=chart)
    assert cluster.get("Deployment", "gputracker-sign-in", SPACE) is None
    ingress = "ingress.enabled=true,ingress.className=public,ingress.tlsSecret=page,ingress.annotations.a=b"
    helm("upgrade", "--reuse-values", f"--set={SIGN_IN},signIn.caSecret=ca,signIn.proxy.tlsSecret=tls,{ingress}")

    assert admit(cluster, "Deployment", "gputracker")
    assert admit(cluster, "Deployment", "gputracker-sign-in")
    ingress = cluster.call("GET", f"/apis/networking.k8s.io/v1/namespaces/{SPACE}/ingresses/gputracker")
    assert ingress["metadata"]["annotations"]["a"] == "b"
    assert ingress["spec"]["ingressClassName"] == "public"
    assert ingress["spec"]["tls"] == [{"hosts": ["gpus.example.com"], "secretName": "page"}]
    backend = ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]
    service = cluster.get("Service", backend["name"], SPACE)["spec"]
    proxy = cluster.get("Deployment", "gputracker-sign-in", SPACE)["spec"]["template"]
    assert service["selector"].items() <= proxy["metadata"]["labels"].items()
    assert service["ports"][0]["port"] == backend["port"]["number"]
    assert service["ports"][0]["targetPort"] == proxy["spec"]["containers"][0]["ports"][0]["name"]
    assert not cluster.get("Service", "gputracker-read-api", SPACE)["spec"]["selector"].items() <= (
        proxy["metadata"]["labels"].items()
    )
    for name in ("gputracker", "gputracker-sign-in"):
        (container,) = cluster.get("Deployment", name, SPACE)["spec"]["template"]["spec"]["containers"]
        folders = {
            argument.partition("=")[2].rpartition("/")[0] for argument in container["args"] if "=/etc" in argument
        }
        assert "/etc/gputracker/oidc-ca" in folders
        assert folders <= {mount["mountPath"] for mount in container["volumeMounts"]}


def test_a_route_and_the_claims_are_rendered():
    route = "httpRoute.enabled=true,httpRoute.parentRefs[0].name=public"
    objects = rendered(f"{SIGN_IN},{route},signIn.usernameClaim=sub,signIn.groupsPrefix=sso:")
    assert objects["HTTPRoute", "gputracker"]["spec"] == {
        "parentRefs": [{"name": "public"}],
        "hostnames": ["gpus.example.com"],
        "rules": [{"backendRefs": [{"name": "gputracker-sign-in", "port": 4180}]}],
    }
    arguments = objects["Deployment", "gputracker"]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert [argument for argument in arguments if argument.startswith("--oidc")] == [
        "--oidc-client-id=gpus",
        "--oidc-groups-claim=groups",
        "--oidc-groups-prefix=sso:",
        "--oidc-issuer-url=https://login.example.com",
        "--oidc-username-claim=sub",
    ]
    # The page must load without a session, because it is the page that sends a visitor to the provider.
    arguments = objects["Deployment", "gputracker-sign-in"]["spec"]["template"]["spec"]["containers"][0]["args"]
    (open_paths,) = (text.partition("GET=")[2] for text in arguments if text.startswith("--skip-auth-route"))
    assert [path for path in page_files() if not re.search(open_paths, path)] == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("ingress.enabled=true", "ingress.enabled needs signIn.enabled"),
        ("httpRoute.enabled=true", "httpRoute.enabled needs signIn.enabled"),
        (f"{SIGN_IN},httpRoute.enabled=true", "needs httpRoute.parentRefs"),
        (f"{SIGN_IN},signIn.secret=", "needs signIn.secret: the name of a Secret"),
        (f"{SIGN_IN},signIn.host=https://gpus.example.com", "without https://"),
        (f"{SIGN_IN},signIn.issuerUrl=http://login.example.com", "must be like https://"),
        (f"{SIGN_IN},signIn.scopes={{email}}", "must include openid"),
        (f"{SIGN_IN},readApi.enabled=false", "needs readApi.enabled"),
    ],
)
def test_values_that_cannot_work_are_refused(values, message):
    done = template(values)
    assert done.returncode != 0
    assert message in done.stderr
