"""The web page in real Chromium, when a sign-in is mistyped, a right is taken away or a request fails."""

import re

from playwright.sync_api import expect

from hack import job_builders as jobs
from hack.builders import access, gpu_node, pod
from hack.processes import wait_for
from tests.api.browsing import cells, open_view

LIST_PODS = [("", "pods", "list")]


def test_a_mistyped_namespace_is_explained_and_forgotten(plane, cluster, serve, page):
    cluster.add(*access("lead", LIST_PODS, "team-a"))
    page.goto(str(serve().base_url))
    namespace = page.get_by_label("Your namespace")
    page.get_by_label("Your Kubernetes token").fill(cluster.token_of("lead"))
    namespace.fill("my team")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text(
        re.compile(r"^namespace: must have only letters, digits and hyphens[^^$]*$")
    )
    namespace.fill("")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("You may not list nodes, nor pods")
    namespace.fill(" Team-A ")
    page.keyboard.press("Enter")
    expect(page.locator("#scope option")).to_have_text(["team-a"])

    page.get_by_role("button", name="Forget token").click()
    expect(namespace).to_be_visible()
    expect(namespace).to_have_value("")
    assert "team-a" not in page.url


def test_a_namespace_whose_only_job_a_quota_refuses_is_found(plane, cluster, serve, page):
    limits = {"requests.nvidia.com/gpu": "1"}
    quota = jobs.thing("v1", "ResourceQuota", "gpus", "team-b", spec={"hard": limits})
    cluster.add(gpu_node("a"), quota, *access("lead", LIST_PODS, "team-b"))
    status = {"hard": limits, "used": {"requests.nvidia.com/gpu": "0"}}
    cluster.patch("ResourceQuota", "gpus/status", {"status": status}, "team-b")
    cluster.create(jobs.job(pod("large", "team-b").gpus(2)))
    api = serve()
    wait_for(lambda: api.get("/api/v1/fleet/pending").json()["jobs"], "the refused job")
    page.goto(f"{api.base_url}#token={cluster.token_of('lead')}")
    expect(cells(page, "pending", "Reason")).to_have_text(["Quota"])


def test_what_the_viewer_may_no_longer_see_leaves_the_screen(plane, cluster, serve, page):
    cluster.add(gpu_node("a"), pod("secret", "team-a").on("a").gpus(1))
    cluster.add(*access("viewer", [("", "nodes pods", "list")]))
    page.goto(f"{serve().base_url}#token={cluster.token_of('viewer')}&view=advice")
    # Advice is asked for only once a minute.
    expect(page.locator("#advice")).to_contain_text("Money saved")
    expect(page.locator("#updated")).to_contain_text("Current")
    cluster.patch("ClusterRole", "viewer", {"rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]})
    expect(page.locator("nav a")).to_have_text(["Faults"], timeout=40_000)
    expect(page.locator("#view")).to_have_text(re.compile("^You may not see this view"))
    open_view(page, "Faults")
    expect(page.locator("#broken")).to_contain_text("No node of the cluster has such a fault")
    cluster.delete("ClusterRoleBinding", "viewer")
    expect(page.get_by_role("alert")).to_contain_text("You may not list nodes, nor pods")
    assert page.locator("#view > *").count() == 0


def test_teams_marks_waits_that_are_stale_or_unknown(plane, cluster, serve, page):
    waiting = pod("next", "team-a").gpus(2).labels({"gputracker.dev/user": "user-a"})
    cluster.add(gpu_node("a", 1), pod("first", "team-a").on("a").gpus(1), waiting)
    page.goto(f"{serve().base_url}#token={plane.token}&view=teams")
    expect(cells(page, "teams", "Waiting jobs")).to_have_text(["1"])
    expect(page.locator("#people tbody tr").last).to_contain_text(re.compile("^user-a0.*12The pod would not fit"))

    page.route("**/fleet/pending*", lambda route: route.abort())
    for section in ("#teams", "#people"):
        expect(page.locator(section)).to_contain_text(re.compile("The waiting jobs are as of .* cannot be reached"))
    expect(page.get_by_role("alert")).to_contain_text("is marked so")
    page.reload()
    expect(page.locator("#teams")).to_contain_text("The waiting jobs are unknown. The operator cannot be reached.")
    expect(cells(page, "teams", "Waiting jobs")).to_have_text(["\u2013"])

    page.route("**/api/v1/**", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("What you see is as of")
    expect(page.locator("#teams .stale")).to_contain_text("This is as of")
    is_undimmed = """node => {
        for (; node; node = node.parentElement) if (getComputedStyle(node).opacity !== "1") return false;
        return true;
    }"""
    assert cells(page, "teams", "Allocated").evaluate(is_undimmed)
