"""Chromium, oauth2-proxy with the chart's arguments, a provider, and the operator with the chart's roles."""

import re
import secrets
import ssl
import time
from types import SimpleNamespace

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from playwright.sync_api import expect

from hack.builders import gpu_node, pod
from hack.installed import NAMESPACE, install_access
from hack.operator_process import OperatorProcess
from hack.processes import Process, free_port, wait_for
from hack.tools import tool
from tests.api.provider import CLIENT_ID, Provider
from tests.chart.rendering import rendered

READERS = "readers.fleetGroups={platform},readers.financeGroups={finance}"
GROUPS = {"fay": ["finance"], "ada": ["platform"], "kim": [], "lou": ["c"], "new": ["sales"], "eve": ["system:masters"]}
HOST = "gpus.example.com"


def viewer_binding(namespace, kind, name):
    return {
        "kind": "RoleBinding",
        "metadata": {"name": "viewer", "namespace": namespace},
        "roleRef": {"kind": "ClusterRole", "name": "system:aggregate-to-view"},
        "subjects": [{"kind": kind, "name": name}],
    }


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    users = {name: {"email": f"{name}@example.com", "groups": groups} for name, groups in GROUPS.items()}
    provider = Provider(tmp_path_factory.mktemp("provider"), users)
    yield provider
    provider.stop()


@pytest.fixture(scope="module")
def site(plane, provider, tmp_path_factory):
    cluster, folder, processes = plane.cluster, tmp_path_factory.mktemp("site"), []
    cluster.namespaces("team-c")
    cluster.add(
        gpu_node("node-x"),
        pod("train", "team-a").on("node-x").gpus(2),
        pod("serve", "team-b").on("node-x").gpus(1),
        viewer_binding("team-a", "User", "kim@example.com"),
        viewer_binding("team-c", "Group", "c"),
    )
    kubeconfig, port_flag = install_access(plane, SimpleNamespace(routes={}), READERS)
    read_url, api_port = f"https://127.0.0.1:{port_flag.partition('=')[2]}", free_port()
    values = f"signIn.enabled=true,signIn.host={HOST},signIn.issuerUrl={provider.url},signIn.clientId={CLIENT_ID}"
    values += ",signIn.secret=sign-in,signIn.caSecret=ca"

    def arguments(objects, deployment, port):
        """Returns a container's arguments, with the addresses and files of this machine."""
        text = "\n".join(objects["Deployment", deployment]["spec"]["template"]["spec"]["containers"][0]["args"])
        for rendered_text, local in {
            "/etc/gputracker/oidc-ca/ca.crt": provider.certificate,
            "/etc/gputracker/tls": provider.certificate.parent,
            f"https://gputracker-read-api.{NAMESPACE}.svc": read_url,
            ":4180": f"127.0.0.1:{port}",
            HOST: f"127.0.0.1:{port}",
        }.items():
            text = text.replace(rendered_text, str(local))
        return text.splitlines()

    def start_proxy(objects, scheme):
        port = free_port()
        secret = {"OAUTH2_PROXY_CLIENT_SECRET": "secret", "OAUTH2_PROXY_COOKIE_SECRET": secrets.token_hex(16)}
        command = [tool("oauth2-proxy"), *arguments(objects, "gputracker-sign-in", port)]
        processes.append(Process(command, folder / f"{scheme}.log", secret))
        return f"{scheme}://127.0.0.1:{port}"

    plain = rendered(values, f"--namespace={NAMESPACE}")
    with_tls = rendered(f"{values},signIn.proxy.tlsSecret=tls", f"--namespace={NAMESPACE}")
    flags = [f"--namespace={NAMESPACE}", port_flag]
    flags += [flag for flag in arguments(plain, "gputracker", 0) if flag.startswith("--oidc-")]
    flags += [f"--api-port={api_port}", f"--history=sqlite:///{folder}/history.db"]
    operator = OperatorProcess(kubeconfig, folder / "operator.log", *flags, program=None)
    processes.append(operator)
    try:
        url, plain_url = start_proxy(with_tls, "https"), start_proxy(plain, "http")
        operator.wait_idle()
        unverified = ssl.create_default_context()
        unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
        with httpx.Client(verify=unverified, trust_env=False, timeout=60) as http:
            wait_for(lambda: all(http.get(f"{address}/healthz").is_success for address in (url, plain_url)))
            yield SimpleNamespace(url=url, plain_url=plain_url, read_url=read_url, api_url=operator.api_url, http=http)
    finally:
        for process in processes:
            process.stop()
            print(process.output()[-3000:])
    assert "Traceback" not in operator.output()


@pytest.fixture
def page(browser):
    context = browser.new_context(ignore_https_errors=True)
    # The provider's form links to a style sheet on the internet.
    context.route(re.compile(r"^(?!https://127\.0\.0\.1:)"), lambda route: route.abort())
    page, problems = context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    yield page
    context.close()
    assert problems == []


def sign_in(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    page.wait_for_url(lambda url: "/oauth2/" not in url)


def statuses(page, *routes):
    return [page.evaluate("route => fetch(route).then(reply => reply.status)", f"api/v1/{route}") for route in routes]


def test_finance_sees_all_cost_and_no_pods_or_nodes(site, page):
    page.goto(site.url)
    sign_in(page, "fay")
    expect(page.locator("#user")).to_have_text("Signed in as fay@example.com")
    expect(page.locator("nav a")).to_have_text(["Jobs", "Cost", "Budgets", "Demand"])
    wait_for(lambda: "team-b" in page.evaluate("fetch('api/v1/report').then(reply => reply.text())"), seconds=60)
    page.reload()
    for namespace in ("team-a", "team-b"):
        expect(page.locator("#cost")).to_contain_text(namespace)
    assert statuses(page, "fleet", "fleet/nodes/node-x", "fleet/holdings", "fleet/pending") == [403] * 4


def test_a_fleet_reader_sees_the_fleet_and_changes_nothing(site, page):
    page.goto(site.url)
    sign_in(page, "ada")
    expect(page.locator("#map button")).to_have_accessible_name(re.compile("node-x"))
    page.get_by_role("link", name="Jobs", exact=True).click()
    expect(page.locator("#running tbody tr")).to_have_count(2)
    assert page.evaluate("fetch('api/v1/fleet/nodes/node-x', {method: 'DELETE'}).then(reply => reply.status)") == 405
    assert page.evaluate("fetch('api/v1/fleet').then(reply => reply.headers.get('Cache-Control'))") == "no-store"


def test_a_namespaces_user_follows_a_link_signs_in_again_and_signs_out(site, page):
    page.goto(f"{site.url}/#view=teams")
    sign_in(page, "kim")
    expect(page.locator("nav [aria-current=page]")).to_have_text("Teams")
    expect(page.locator("#view")).to_contain_text("team-a")
    assert "team-b" not in page.content()
    assert statuses(page, "fleet/holdings?namespace=team-b", "report?namespace=team-b", "fleet") == [403] * 3

    page.context.clear_cookies()
    sign_in(page, "kim")
    expect(page.locator("nav [aria-current=page]")).to_have_text("Teams")

    other_tab = page.context.new_page()
    other_tab.goto(site.url)
    expect(other_tab.locator("#view")).to_contain_text("team-a")
    page.get_by_role("button", name="Sign out").click()
    for tab in (page, other_tab):
        expect(tab.get_by_role("alert")).to_have_text("You are signed out.")
        expect(tab.get_by_label("Your Kubernetes token")).to_be_hidden()
        assert "team-a" not in tab.inner_text("body")
    assert statuses(page, "fleet/access") == [401]

    # This user's namespace has no GPU pod.
    page.get_by_role("button", name="Sign in").click()
    sign_in(page, "lou")
    expect(page.locator("#scope option")).to_have_text(["team-c"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("new", "You are signed in as new@example.com, in the groups sales, and may not see anything yet. Ask your"),
        ("eve", "'system:masters' starts with `system:`"),
    ],
)
def test_a_user_who_gets_nothing_reads_why(site, page, name, message):
    page.goto(site.url)
    sign_in(page, name)
    expect(page.get_by_role("alert")).to_contain_text(message)
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    expect(page.get_by_label("Your Kubernetes token")).to_be_hidden()
    assert statuses(page, "fleet", "report") == [403, 403]


def test_a_sign_in_that_does_not_help_is_not_repeated(site, page):
    page.goto(site.url)
    expect(page.get_by_role("button", name="ada")).to_be_visible()
    page.goto(site.url)
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
    assert page.url == f"{site.url}/"


def test_bad_tokens_get_nothing_and_no_id_token_reaches_the_api_server(plane, site, provider):
    def status(token, url=site.read_url, header="Authorization"):
        value = f"Bearer {token}" if header == "Authorization" else token
        return site.http.get(f"{url}/api/v1/fleet", headers={header: value}).status_code

    def seen_by_api_server():
        pattern = r'^(?:authentication_attempts\{result="error"|apiserver_request_total\{.*"tokenreviews").* (\S+)$'
        return sum(map(float, re.findall(pattern, plane.cluster.http.get("/metrics").text, re.MULTILINE)))

    before = seen_by_api_server()
    assert status(provider.token()) == 200
    for changes, expected in (
        ({"aud": "another-app"}, 401),
        ({"exp": int(time.time()) - 1}, 401),
        ({"algorithm": "none"}, 401),
        ({"algorithm": "HS256", "key": "a shared secret of sufficient length"}, 401),
        ({"key": rsa.generate_private_key(65537, 2048)}, 401),
        ({"email_verified": False}, 403),
        ({"email": f"system:serviceaccount:{NAMESPACE}:gputracker"}, 403),
        ({"email": " SYSTEM:admin"}, 403),
        ({"groups": ["platform", "\tSystem:masters"]}, 403),
    ):
        assert status(provider.token(**changes)) == expected, changes
    assert status(provider.token(), header="X-Gputracker-Token") == 401
    assert seen_by_api_server() == before

    # On --api-port the API server judges every token, and this one does not trust the provider.
    assert status(provider.token(), site.api_url) == 401
    assert seen_by_api_server() > before
    assert [status(plane.token, url) for url in (site.api_url, site.read_url, site.url)] == [200, 200, 401]


def test_an_id_token_has_the_rights_of_its_name_and_groups(site, provider):
    routes = "resources/nodes", "fleet/holdings", "report", "fleet/holdings?namespace=team-a"
    for name, expected in {
        "ada": [200, 200, 200, 200],
        "fay": [403, 403, 200, 403],
        "kim": [403, 403, 403, 200],
        "new": [403, 403, 403, 403],
    }.items():
        headers = {"Authorization": f"Bearer {provider.token(email=f'{name}@example.com', groups=GROUPS[name])}"}
        replies = [site.http.get(f"{site.read_url}/api/v1/{route}", headers=headers) for route in routes]
        assert [reply.status_code for reply in replies] == expected, name


def test_identity_headers_are_not_believed(site):
    prefixes = "X-Forwarded", "X-Auth-Request", "X-Remote", "Impersonate"
    fields = {"User": "ada@example.com", "Email": "ada@example.com", "Group": "platform", "Groups": "platform"}
    headers = {f"{prefix}-{field}": value for prefix in prefixes for field, value in fields.items()}
    for url in (site.url, site.plain_url, site.read_url):
        assert site.http.get(f"{url}/api/v1/fleet", headers=headers).status_code == 401
    assert site.http.get(f"{site.url}/openapi.json").status_code == 403


def test_what_all_of_the_clusters_users_may_do_is_not_given_to_a_sign_in(site, provider, cluster):
    cluster.create(viewer_binding("team-b", "Group", "system:authenticated"))
    route = f"{site.read_url}/api/v1/fleet/holdings?namespace=team-b"
    cluster.create({"kind": "ServiceAccount", "metadata": {"name": "anybody"}})
    wait_for(
        lambda: site.http.get(route, headers={"Authorization": f"Bearer {cluster.token_of('anybody')}"}).is_success
    )
    assert site.http.get(route, headers={"Authorization": f"Bearer {provider.token(groups=[])}"}).status_code == 403


def test_the_command_line_passes_the_proxy_without_a_session(plane, site, provider, cli):
    for url in (site.url, site.plain_url):
        environment = {"KUBECONFIG": plane.kubeconfig, "SSL_CERT_FILE": provider.certificate}
        done = cli("status", f"--operator-url={url}", installed=True, **environment)
        assert "T4" in done.out
        assert f"the operator at {url}" in done.out + done.err
        assert "cannot" not in done.err
